package session

import (
	"time"

	"quorate/internal/wire"
)

// state is where a ticket is in its life. It only moves down this list, and may skip steps.
type state uint8

const (
	offered state = iota
	// Its claim is in an update that has not been answered.
	claiming
	running
	// Its report or its disowning has not been acknowledged.
	ended
	forgotten
)

// Ticket is what the session knows of one attempt, from its offer until it is no longer held.
type Ticket struct {
	id      string
	state   state
	timer   bool
	hasSlot bool

	offerEnds time.Duration
	// When its claim was first sent.
	claimed time.Duration

	holdMS    int64
	claimEnds time.Duration
	holdLimit time.Duration
	startBy   time.Duration
	timeout   time.Duration
	// Its key and its place in Session.deadlines.
	deadline time.Duration
	index    int

	attempt Stopper
	stop    wire.Ending
	// A ticket that has ended with no result here is disowned.
	report wire.Report
}

// MayStart reports whether the hold lets the attempt's own code begin now. What it reads is fixed
// once the attempt is started, so it needs no lock.
func (t *Ticket) MayStart(now time.Duration) bool { return now < t.startBy }

// line is a queue, with the oldest first.
type line []*Ticket

func (l *line) pop() *Ticket {
	t := (*l)[0]
	(*l)[0] = nil
	*l = (*l)[1:]
	return t
}
