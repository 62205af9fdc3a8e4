package session

import (
	"slices"
	"time"

	"quorate/internal/wire"
)

const offerLifetime = 2 * time.Second

// queueOffers follows rule 1.
func (s *Session) queueOffers(ids []string, timer bool, now time.Duration) {
	queue := &s.offers
	if timer {
		queue = &s.timerOffers
	}
	for _, id := range ids {
		t := s.tickets[id]
		if t != nil && t.state != offered {
			continue
		}
		if t == nil || t.offerEnds <= now {
			if t != nil {
				s.forget(t)
			}
			t = &Ticket{id: id, timer: timer}
			s.tickets[id] = t
			*queue = append(*queue, t)
		}
		t.offerEnds = now + offerLifetime
	}
}

// sweepOffers bounds the queues of a worker whose slots stay full. It looks at every offer, so it
// does not run at every poll.
func (s *Session) sweepOffers(now time.Duration) {
	if now >= s.nextSweep {
		s.nextSweep = now + offerLifetime
		s.dropOffers(now)
	}
}

// dropOffers drops those that have ended by now.
func (s *Session) dropOffers(now time.Duration) {
	stale := func(t *Ticket) bool { return !s.keepOffer(t, now) }
	s.offers = slices.DeleteFunc(s.offers, stale)
	s.timerOffers = slices.DeleteFunc(s.timerOffers, stale)
}

// keepOffer reports whether a queued offer still stands, and forgets it if not.
func (s *Session) keepOffer(t *Ticket, now time.Duration) bool {
	if t.state == offered && t.offerEnds <= now {
		s.forget(t)
	}
	return t.state == offered
}

// claimOffers follows rules 2 and 3.
func (s *Session) claimOffers(now time.Duration) {
	for s.busy+s.keptSlots < s.slots && len(s.claiming) < wire.Batch {
		var t *Ticket
		switch {
		case len(s.offers) > 0:
			t = s.offers.pop()
		case len(s.timerOffers) > 0 && s.busyTimers+s.keptSlots < s.timerSlots:
			t = s.timerOffers.pop()
		default:
			return
		}
		if s.keepOffer(t, now) {
			t.state, t.claimed = claiming, now
			s.takeSlot(t)
			s.claiming = append(s.claiming, t)
			s.outbox.Claims = append(s.outbox.Claims, t.id)
		}
	}
}

func (s *Session) takeSlot(t *Ticket) {
	t.hasSlot = true
	s.busy++
	if t.timer {
		s.busyTimers++
	}
}

func (s *Session) freeSlot(t *Ticket) {
	if !t.hasSlot {
		return
	}
	t.hasSlot = false
	s.busy--
	if t.timer {
		s.busyTimers--
	}
}
