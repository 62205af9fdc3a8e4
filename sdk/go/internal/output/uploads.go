package output

import (
	"container/list"
	"sync"
	"time"

	"quorate/internal/wire"
)

const (
	// The budget for the unsent output of attempts that have ended. An output that does not fit in it
	// keeps its attempt's slot until it is sent, so the worker slows down and loses nothing.
	owedBytes = 64 << 20
	// Once no node has taken any of that output for this long, what is over the budget is dropped.
	stallTime = 15 * time.Second
	callBytes = 1 << 20
)

// Uploads is the output that a session may still have to send. Its zero value is ready. Buffers
// may be written at any time, but only one goroutine may call Parts and Answered.
type Uploads struct {
	mu          sync.Mutex
	live, ended list.List
	// The bytes in ended, and how many of its uploads keep a slot.
	owed, keptSlots int
	// How long calls have gone on without a node taking more of those.
	stalled time.Duration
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
	if u.owed += len(up.start); u.owed > owedBytes {
		up.keepsSlot = true
		u.keptSlots++
	}
}

func (u *Uploads) remove(up *upload) {
	if up.ended {
		u.owed -= len(up.start)
		u.ended.Remove(up.element)
		if up.keepsSlot {
			u.keptSlots--
		}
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

// Backlog gives how many slots must stay unclaimed, and whether a node is taking output that is owed.
func (u *Uploads) Backlog() (slots int, sending bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.keptSlots, u.ended.Len() > 0 && u.stalled < stallTime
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

// Answered takes the offsets that a node wants next for the latest parts, or none if the call failed.
// It gives how many outputs it has dropped because no node takes them.
func (u *Uploads) Answered(parts []wire.Part, wanted []*int, took time.Duration) (dropped int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	advanced := false
	for i, next := range wanted[:min(len(wanted), len(parts))] {
		switch up := u.sent[i]; {
		case up.element == nil:
		case next == nil || (parts[i].End && *next == len(up.start)):
			advanced = advanced || up.ended
			u.remove(up)
		default:
			up.next, up.unsure = min(max(0, *next), len(up.start)), false
			advanced = advanced || (up.ended && up.next > up.taken)
			up.taken = max(up.taken, up.next)
		}
	}
	u.sent = nil
	if advanced || u.ended.Len() == 0 {
		u.stalled = 0
	} else if u.stalled += took; u.stalled >= stallTime {
		return u.dropExcess()
	}
	return 0
}

func (u *Uploads) dropExcess() int {
	dropped := u.keptSlots
	for element := u.ended.Back(); u.keptSlots > 0; {
		up := element.Value.(*upload)
		element = element.Prev()
		if up.keepsSlot {
			u.remove(up)
		}
	}
	return dropped
}
