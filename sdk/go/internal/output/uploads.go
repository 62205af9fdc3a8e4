package output

import (
	"container/list"
	"sync"

	"quorate/internal/wire"
)

const (
	// Past owedBytes from attempts that have ended, the oldest is left with only its tail.
	owedBytes = 64 << 20
	callBytes = 1 << 20
)

// Uploads is the output that a session may still have to send. Its zero value is ready. Buffers
// may be written at any time, but only one goroutine may call Parts and Answered.
type Uploads struct {
	mu          sync.Mutex
	live, ended list.List
	owed        int
	// The count of changes of node that the offsets belong to.
	moves uint64
	// The upload of each part of the latest call.
	sent []*upload
}

func (u *Uploads) extend(up *upload, start []byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(up.start) == 0 {
		up.element = u.live.PushBack(up)
	}
	up.start = start
}

func (u *Uploads) end(up *upload) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if up.element == nil {
		return
	}
	u.remove(up)
	if len(up.start) <= wire.TailBytes {
		return
	}
	up.ended, up.element = true, u.ended.PushBack(up)
	for u.owed += len(up.start); u.owed > owedBytes; {
		u.remove(u.ended.Front().Value.(*upload))
	}
}

func (u *Uploads) remove(up *upload) {
	if up.ended {
		u.owed -= len(up.start)
		u.ended.Remove(up.element)
	} else {
		u.live.Remove(up.element)
	}
	up.element = nil
}

// Owed reports whether an attempt that has ended has output that no node has taken.
func (u *Uploads) Owed() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.ended.Len() > 0
}

// Parts gives the parts of the next call, and whether they fill it. If moves differs from the last
// time, the node has changed, and all starts over.
func (u *Uploads) Parts(moves uint64) (parts []wire.Part, full bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	moved := moves != u.moves
	u.moves, u.sent = moves, nil
	room := callBytes
	// What has ended goes first, because its memory is freed once it is sent.
	for _, uploads := range []*list.List{&u.ended, &u.live} {
		for element := uploads.Front(); element != nil; element = element.Next() {
			up := element.Value.(*upload)
			if moved {
				up.next, up.unsure = 0, up.sent
			}
			end := min(len(up.start), up.next+room)
			// A node that has all the bytes would ignore a part at the wrong offset, and its end with
			// it, and yet answer as if it had taken it. So the end waits until the offset is known.
			last := up.ended && end == len(up.start) && !up.unsure
			if full || (end == up.next && !last) {
				continue
			}
			parts = append(parts, wire.Part{Ticket: up.ticket, Offset: up.next, Data: up.start[up.next:end], End: last})
			u.sent, up.sent = append(u.sent, up), true
			room -= end - up.next
			full = room == 0 || len(parts) == wire.Batch
		}
	}
	return parts, full
}

// Answered takes the offsets that a node wants next, for the latest parts.
func (u *Uploads) Answered(parts []wire.Part, wanted []*int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for i, next := range wanted[:min(len(wanted), len(parts))] {
		switch up := u.sent[i]; {
		case up.element == nil:
		case next == nil || (parts[i].End && *next == len(up.start)):
			u.remove(up)
		default:
			up.next, up.unsure = min(max(0, *next), len(up.start)), false
		}
	}
	u.sent = nil
}
