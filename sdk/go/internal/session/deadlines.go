package session

import (
	"container/heap"
	"time"

	"quorate/internal/wire"
)

// Tick stops each attempt whose deadline has passed, and gives the time by which it must next be
// called, unless an update is answered or a drain begins first.
func (s *Session) Tick(now time.Duration) time.Duration {
	for len(s.deadlines) > 0 {
		t := s.deadlines[0]
		if t.deadline > now {
			return t.deadline
		}
		// A renewal only puts deadlines off, so it leaves the heap alone, and they are moved here.
		deadline, reason := s.deadline(t)
		if deadline <= now {
			s.stop(t, reason)
		} else {
			t.deadline = deadline
			heap.Fix(&s.deadlines, 0)
		}
	}
	return Never
}

// deadline gives when and why an attempt will be stopped, if nothing is answered before then.
func (s *Session) deadline(t *Ticket) (time.Duration, wire.Ending) {
	at, reason := t.timeout, wire.Timeout
	if lost := t.stopAt(s.renewed); lost < at {
		at, reason = lost, wire.WorkerLost
	}
	if s.drainEnds < at {
		at, reason = s.drainEnds, wire.WorkerStopped
	}
	return at, reason
}

// stop keeps the first cause, as rule 14 asks.
func (s *Session) stop(t *Ticket, reason wire.Ending) {
	if t.stop == "" {
		t.stop = reason
		heap.Remove(&s.deadlines, t.index)
		t.attempt.Stop(reason)
	}
}

func (t *Ticket) stopAt(renewed time.Duration) time.Duration {
	return min(max(renewed+usable(t.holdMS), t.claimEnds), t.holdLimit)
}

// usable is how much of a hold an attempt may use. The rest allows for the drift of clocks, and
// gives the attempt time to obey its stop.
func usable(holdMS int64) time.Duration {
	sure := holdMS - (holdMS+999)/1000 - 25
	return milliseconds(max(0, sure-min(2000, holdMS/10)))
}

// milliseconds stops at about 146 years. The protocol's numbers go further than a Duration, and a
// sum that overflowed would lie in the past.
func milliseconds(count int64) time.Duration {
	return time.Duration(min(count, int64(Never/2/time.Millisecond))) * time.Millisecond
}

// deadlines is a heap. Each key is at or before the attempt's true deadline.
type deadlines []*Ticket

func (d deadlines) Len() int           { return len(d) }
func (d deadlines) Less(i, j int) bool { return d[i].deadline < d[j].deadline }

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].index, d[j].index = i, j
}

func (d *deadlines) Push(item any) {
	t := item.(*Ticket)
	t.index = len(*d)
	*d = append(*d, t)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	t := (*d)[last]
	(*d)[last] = nil
	*d = (*d)[:last]
	return t
}
