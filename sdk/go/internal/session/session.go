// Package session makes every decision of the worker protocol, with no I/O, clock or goroutine.
//
// A session is one incarnation of a worker. It starts an attempt only for a grant whose hold has
// time left, stops it before that hold ends, and keeps each result until the cluster has
// acknowledged it. Times are readings of the worker's own clock. The numbered rules are those of
// docs/reference/worker-protocol.md.
package session

import (
	"container/heap"
	"math"
	"slices"
	"time"

	"quorate/internal/wire"
)

// Never is later than any reading of the clock.
const Never = time.Duration(math.MaxInt64)

const longestWait = 500 * time.Millisecond

// Stopper is an attempt that has been started. Stop is called at most once. It must not wait, or
// call the session.
type Stopper interface{ Stop(wire.Ending) }

// Session is not safe for concurrent use.
type Session struct {
	start func(*Ticket, *wire.Grant) Stopper

	slots, timerSlots int
	busy, busyTimers  int
	// See SetBacklog.
	keptSlots int
	uploading bool

	// Every ticket that is offered or held.
	tickets             map[string]*Ticket
	offers, timerOffers line
	nextSweep           time.Duration

	running int
	// The running attempts that have not been told to stop.
	deadlines deadlines
	// How many running attempts have each hold_ms.
	holds map[int64]int
	// When the latest call that has been answered was sent.
	renewed time.Duration

	// Tickets whose report or disowning is in no update yet.
	ended line
	// The update that has not been answered, and the tickets in it.
	outbox          wire.Update
	claiming, given []*Ticket
	reportBytes     int

	drainEnds                        time.Duration
	joined, draining, left, replaced bool
}

// New makes a session. It calls start for each attempt that may run, and start must not call back.
func New(caller wire.Caller, slots int, start func(*Ticket, *wire.Grant) Stopper) *Session {
	return &Session{
		start:      start,
		slots:      slots,
		timerSlots: max(1, slots-(slots+3)/4),
		tickets:    map[string]*Ticket{},
		holds:      map[int64]int{},
		outbox:     wire.Update{Caller: caller},
		drainEnds:  Never,
	}
}

func (s *Session) Running() int   { return s.running }
func (s *Session) Draining() bool { return s.draining }
func (s *Session) Leaving() bool  { return s.outbox.Leaving }
func (s *Session) Replaced() bool { return s.replaced }

// Over reports whether the session has nothing more to send or to hear.
func (s *Session) Over() bool { return s.left || s.replaced }

// Settled reports whether the cluster has answered for every attempt that is not running. A claim
// with no answer may have been granted, and its shard then waits for this worker to disown it.
func (s *Session) Settled() bool {
	return len(s.ended)+len(s.outbox.Reports)+len(s.outbox.Disowned)+len(s.outbox.Claims) == 0
}

// Unacknowledged gives the results that the cluster may not have.
func (s *Session) Unacknowledged() []wire.Report {
	reports := slices.Clone(s.outbox.Reports)
	for _, t := range s.ended {
		if t.report.Result != "" {
			reports = append(reports, t.report)
		}
	}
	return reports
}

// PollWait is how long a node may keep the next poll waiting. Declaring and leaving both need the
// first answer, so that poll does not wait.
func (s *Session) PollWait() time.Duration {
	if !s.joined {
		return 0
	}
	wait := longestWait
	for hold := range s.holds {
		wait = min(wait, milliseconds(hold/6))
	}
	return wait
}

// Polled takes the answer to a poll that was sent at sent.
func (s *Session) Polled(work *wire.Work, sent, now time.Duration) {
	if !s.renew(sent, now) || s.Leaving() {
		return
	}
	s.joined = true
	if !s.draining {
		s.sweepOffers(now)
		s.queueOffers(work.Offers, false, now)
		s.queueOffers(work.TimerOffers, true, now)
	}
	for _, id := range work.Stops {
		s.cancel(id)
	}
}

// cancel follows rule 13.
func (s *Session) cancel(id string) {
	switch t := s.tickets[id]; {
	case t == nil || t.state == offered:
		if t != nil {
			s.forget(t)
		}
		t = &Ticket{id: id}
		s.tickets[id] = t
		s.end(t)
	case t.state == claiming:
		t.stop = wire.Cancelled
	case t.state == running:
		s.stop(t, wire.Cancelled)
	}
}

// Update gives the update to send now, or nil if there is nothing to say. It repeats all that an
// unanswered one held. Only one may be in flight, and it is valid until Update or Updated is next
// called.
func (s *Session) Update(now time.Duration) *wire.Update {
	if s.Over() {
		return nil
	}
	out := &s.outbox
	for len(s.ended) > 0 && max(len(out.Reports), len(out.Disowned)) < wire.Batch && s.reportBytes < wire.ReportBytes {
		t := s.ended.pop()
		s.freeSlot(t)
		s.given = append(s.given, t)
		if t.report.Result == "" {
			out.Disowned = append(out.Disowned, t.id)
		} else {
			out.Reports = append(out.Reports, t.report)
			s.reportBytes += len(t.report.Tail) + len(t.report.Value)
		}
	}
	s.claimOffers(now)
	// 21: a first poll that it overtook would register a worker that never leaves.
	out.Leaving = s.draining && s.joined && !s.uploading && s.running == 0 && len(s.ended) == 0 && len(s.claiming) == 0
	if len(s.given) == 0 && len(s.claiming) == 0 && !out.Leaving {
		return nil
	}
	out.Sequence++
	return out
}

// Updated takes the answer to the latest update, which was sent at sent.
func (s *Session) Updated(grants []*wire.Grant, sent, now time.Duration) {
	if !s.renew(sent, now) {
		return
	}
	for _, t := range s.given {
		s.forget(t)
	}
	for _, grant := range grants {
		if grant == nil {
			continue
		}
		if t := s.tickets[grant.Ticket]; t != nil && t.state == claiming {
			s.takeGrant(t, grant, sent, now)
		}
	}
	for _, t := range s.claiming {
		if t.state == claiming {
			s.freeSlot(t)
			s.forget(t)
		}
	}
	out := &s.outbox
	out.Reports, out.Disowned, out.Claims = emptied(out.Reports), emptied(out.Disowned), emptied(out.Claims)
	s.given, s.claiming, s.reportBytes = emptied(s.given), emptied(s.claiming), 0
	s.left = out.Leaving
}

func (s *Session) takeGrant(t *Ticket, grant *wire.Grant, sent, now time.Duration) {
	t.holdMS, t.claimEnds = grant.HoldMS, t.claimed+usable(grant.ClaimHoldMS)
	t.holdLimit = Never
	if grant.HoldLimitMS != nil {
		t.holdLimit = sent + usable(*grant.HoldLimitMS)
	}
	// Rule 9: a poll answered since does not count, as the hold may have run out before it.
	t.startBy = t.stopAt(sent)
	if t.stop != "" || s.draining || now >= t.startBy {
		s.end(t)
		return
	}
	t.state, t.timeout = running, Never
	if grant.TimeoutMS != nil {
		t.timeout = now + milliseconds(*grant.TimeoutMS)
	}
	t.deadline, _ = s.deadline(t)
	heap.Push(&s.deadlines, t)
	s.running++
	s.holds[t.holdMS]++
	t.attempt = s.start(t, grant)
}

// Finished takes the report of an attempt whose handler has returned.
func (s *Session) Finished(t *Ticket, report wire.Report) {
	t.report = report
	t.report.Ticket = t.id
	s.release(t)
}

// NotStarted gives back an attempt whose handler was never called.
func (s *Session) NotStarted(t *Ticket) {
	// If it were disowned, an attempt with a very short timeout could be granted again without end.
	if t.stop == wire.Timeout {
		t.report = wire.Report{Ticket: t.id, Result: wire.Timeout}
	}
	s.release(t)
}

func (s *Session) release(t *Ticket) {
	if t.stop == "" {
		heap.Remove(&s.deadlines, t.index)
	}
	s.running--
	if s.holds[t.holdMS]--; s.holds[t.holdMS] == 0 {
		delete(s.holds, t.holdMS)
	}
	t.attempt = nil
	s.end(t)
}

// SetBacklog says how many slots must stay unclaimed until their last attempts' output is sent, and
// whether a node is taking such output. The worker does not leave meanwhile, since the cluster would
// soon forget it.
func (s *Session) SetBacklog(slots int, sending bool) { s.keptSlots, s.uploading = slots, sending }

// Drain claims nothing more, and stops the attempts that still run at until.
func (s *Session) Drain(until time.Duration) {
	s.draining, s.drainEnds = true, until
	s.dropOffers(Never)
	for _, t := range s.deadlines {
		t.deadline = min(t.deadline, until)
	}
	heap.Init(&s.deadlines)
}

// Replace follows rule 18, for an incarnation that the cluster no longer knows.
func (s *Session) Replace() {
	s.replaced = true
	for len(s.deadlines) > 0 {
		s.stop(s.deadlines[0], wire.WorkerLost)
	}
}

// renew reports whether the answer still counts.
func (s *Session) renew(sent, now time.Duration) bool {
	// Rule 12: deadlines come first, so that a late answer revives nothing.
	s.Tick(now)
	s.renewed = max(s.renewed, sent)
	return !s.Over()
}

func (s *Session) end(t *Ticket) {
	t.state = ended
	s.ended = append(s.ended, t)
}

func (s *Session) forget(t *Ticket) {
	t.state = forgotten
	delete(s.tickets, t.id)
}

// emptied keeps a slice's room for the next batch, and lets go of what it points to.
func emptied[T any](items []T) []T {
	clear(items)
	return items[:0]
}
