package quorate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"quorate/internal/output"
	"quorate/internal/session"
	"quorate/internal/wire"
)

const (
	// Go's timers stand still while the host is suspended, so no wait for a deadline is longer.
	longestTick = 100 * time.Millisecond
	// For a handler to obey its stop.
	timeToReturn = 5 * time.Second
	// Once the attempts of a drain have ended, each of these is waited for in turn.
	timeForResults = 30 * time.Second
	timeToLeave    = 2 * time.Second
	timeForUploads = 10 * time.Second
)

// driver runs one incarnation of a worker: it joins a session to the clock, the cluster and the
// handlers. The session makes every decision under mu, and nothing waits for the network, a
// handler or a logger while it holds that.
type driver struct {
	worker *Worker
	caller wire.Caller
	// The parent of every attempt's context. It is never cancelled, so attempts share no lock in it.
	values  context.Context
	uploads output.Uploads
	inputs  inputsCache

	mu      sync.Mutex
	session *session.Session
	// Attempts that the session has started, and that get their goroutines once mu is free.
	starting []*Attempt

	// It is closed when a poll is first answered.
	joined                            chan struct{}
	wakeClock, wakeUpdate, wakeUpload wakeup
}

// wakeup rouses one goroutine. Signals that come while it is awake count as one.
type wakeup chan struct{}

func (w wakeup) signal() {
	select {
	case w <- struct{}{}:
	default:
	}
}

func newDriver(ctx context.Context, w *Worker) *driver {
	d := &driver{
		worker:     w,
		caller:     wire.Caller{Worker: w.options.Name, Incarnation: rand.Text()},
		values:     context.WithoutCancel(ctx),
		joined:     make(chan struct{}),
		wakeClock:  make(wakeup, 1),
		wakeUpdate: make(wakeup, 1),
		wakeUpload: make(wakeup, 1),
	}
	d.inputs.nodes = w.nodes
	d.session = session.New(d.caller, w.options.Slots, func(ticket *session.Ticket, grant *wire.Grant) session.Stopper {
		attempt := newAttempt(d, ticket, grant)
		d.starting = append(d.starting, attempt)
		return (*stopper)(attempt)
	})
	return d
}

// run serves until the incarnation is replaced and its attempts have ended, or until ctx ends and
// it has drained.
func (d *driver) run(ctx context.Context) error {
	calls, endCalls := context.WithCancel(context.Background())
	serving, endServing := context.WithCancel(calls)
	var loops sync.WaitGroup
	defer loops.Wait()
	defer endCalls()
	defer endServing()
	for _, loop := range []func(){
		// Rule 19: a drain does not wait for the poll in flight.
		func() { d.pollLoop(serving); d.pollLoop(calls) },
		func() { d.updateLoop(calls) },
		func() { d.uploadLoop(calls) },
		func() { d.declareLoop(serving) },
	} {
		loops.Add(1)
		go func() {
			defer loops.Done()
			loop()
		}()
	}

	s := d.session
	if d.keepTime(ctx.Done(), session.Never, func() bool { return s.Replaced() && s.Running() == 0 }) {
		return nil
	}
	// The limit keeps the sum from overflowing.
	drainEnds := clock() + min(d.worker.options.Drain, session.Never/2)
	d.mu.Lock()
	s.Drain(drainEnds)
	if s.Replaced() {
		drainEnds = clock()
	}
	d.mu.Unlock()
	endServing()
	d.wakeUpdate.signal()
	return d.finishDrain(drainEnds)
}

func (d *driver) finishDrain(drainEnds time.Duration) error {
	s := d.session
	d.keepTime(nil, drainEnds+timeToReturn, func() bool { return s.Running() == 0 })
	d.keepTime(nil, clock()+timeForResults, func() bool { return s.Over() || s.Settled() })
	d.wakeUpload.signal()
	d.keepTime(nil, session.Never, func() bool {
		_, sending := d.uploads.Backlog()
		return s.Over() || !sending
	})
	// Rule 21: a worker whose handler has not returned exits without leaving.
	answered := d.keepTime(nil, clock()+timeToLeave, func() bool { return s.Over() || s.Running() > 0 })
	if answered {
		d.wakeUpload.signal()
		d.keepTime(nil, clock()+timeForUploads, func() bool { return s.Replaced() || !d.uploads.Owed() })
	}

	d.mu.Lock()
	running, reports := s.Running(), s.Unacknowledged()
	d.mu.Unlock()
	var failures []error
	if running > 0 {
		failures = append(failures, fmt.Errorf("quorate: handlers that have not returned: %d", running))
	}
	for _, report := range reports {
		d.worker.log.Warn("stopping with a result that no leader has acknowledged", "ticket", report.Ticket, "result", report.Result)
	}
	if len(reports) > 0 {
		failures = append(failures, fmt.Errorf("quorate: results that no leader has acknowledged: %d", len(reports)))
	}
	return errors.Join(failures...)
}

// keepTime acts on the session's deadlines until done holds, and reports whether it does. It gives
// up at until, or when interrupt is closed. It calls done with the lock held.
func (d *driver) keepTime(interrupt <-chan struct{}, until time.Duration, done func() bool) bool {
	timer := time.NewTimer(longestTick)
	defer timer.Stop()
	for {
		d.mu.Lock()
		now := clock()
		next := min(until, d.session.Tick(now))
		isDone := done()
		d.mu.Unlock()
		if isDone || now >= until {
			return isDone
		}
		if next == session.Never {
			timer.Stop()
		} else {
			timer.Reset(min(next-now, longestTick))
		}
		select {
		case <-timer.C:
		case <-d.wakeClock:
		case <-interrupt:
			return false
		}
	}
}

// finish takes the end of an attempt. It has no report if its handler was never called.
func (d *driver) finish(ticket *session.Ticket, report *wire.Report) {
	d.mu.Lock()
	if report == nil {
		d.session.NotStarted(ticket)
	} else {
		d.session.Finished(ticket, *report)
	}
	awaited := d.session.Running() == 0 && (d.session.Draining() || d.session.Replaced())
	d.mu.Unlock()
	d.wakeUpdate.signal()
	if awaited {
		d.wakeClock.signal()
	}
}
