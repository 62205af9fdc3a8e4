package quorate

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"quorate/internal/wire"
)

// These are the causes with which a handler's context is cancelled. [context.Cause] gives them.
var (
	// ErrCancelled means that the run was cancelled, or replaced by a newer one.
	ErrCancelled error = &stopError{wire.Cancelled, "the run was cancelled"}
	// ErrTimeout means that the job's Timeout has passed.
	ErrTimeout error = &stopError{wire.Timeout, "the attempt timed out"}
	// ErrWorkerLost means that the worker is cut off or replaced, so the shard may soon start elsewhere.
	ErrWorkerLost error = &stopError{wire.WorkerLost, "the worker has lost its hold on the attempt"}
	// ErrWorkerStopped means that the worker's drain has run out.
	ErrWorkerStopped error = &stopError{wire.WorkerStopped, "the worker is stopping"}
)

var stopCauses = map[wire.Ending]error{
	wire.Cancelled:     ErrCancelled,
	wire.Timeout:       ErrTimeout,
	wire.WorkerLost:    ErrWorkerLost,
	wire.WorkerStopped: ErrWorkerStopped,
}

var errGoexit = errors.New("quorate: the handler ended its goroutine without returning")

type stopError struct {
	ending  wire.Ending
	message string
}

func (e *stopError) Error() string { return "quorate: " + e.message }

// stopper is the session's view of an attempt. As a type of its own, it keeps Stop out of the API.
type stopper Attempt

func (s *stopper) Stop(reason wire.Ending) {
	a, cause := (*Attempt)(s), stopCauses[reason]
	a.cancel(cause)
	time.AfterFunc(timeToReturn, func() {
		if !a.output.Closed() {
			const trouble = "the handler was told to stop, and has not returned; it keeps its slot, and its shard waits"
			fmt.Fprintln(a, "quorate:", trouble)
			a.driver.worker.log.Warn(trouble, "attempt", a, "cause", cause)
		}
	})
}

// run calls the handler, and tells the driver once it has really ended.
func (a *Attempt) run() {
	handler := a.driver.worker.handlers[a.grant.Handler.Name]
	started := time.Now()
	// Rule 9: the goroutine may have waited to be scheduled, so the hold is looked at once more.
	if a.ctx.Err() != nil || !a.ticket.MayStart(clock()) {
		a.cancel(nil)
		a.output.Close()
		a.driver.finish(a.ticket, nil)
		return
	}
	err := errGoexit
	defer func() {
		// Rule 14: a stop that comes after this moment changes nothing.
		a.cancel(nil)
		if value := recover(); value != nil {
			// The message goes after the stack, so that the report's tail has it.
			a.Write(debug.Stack())
			err = fmt.Errorf("panic: %v", value)
		}
		a.end(err, time.Since(started))
	}()
	if handler == nil {
		err = fmt.Errorf("quorate: the worker has no handler named %q", a.grant.Handler.Name)
		return
	}
	err = handler(a.ctx, a)
}

func (a *Attempt) end(err error, elapsed time.Duration) {
	a.mu.Lock()
	result, badResult, skipped := a.result, a.badResult, a.skipped
	a.mu.Unlock()

	report := wire.Report{ElapsedMS: elapsed.Milliseconds()}
	stop, stopped := context.Cause(a.ctx).(*stopError)
	switch {
	case stopped:
		report.Result = stop.ending
		// These only say that the handler obeyed.
		if errors.Is(err, context.Canceled) || errors.Is(err, stop) {
			err = nil
		}
	case skipped && err == nil:
		report.Result = wire.Skipped
	case badResult != nil && (err == nil || errors.Is(err, badResult)):
		report.Result, err = wire.BadResult, badResult
	case err != nil:
		report.Result = wire.Error
	default:
		report.Result, report.Value = wire.Succeeded, result
	}
	if err != nil {
		fmt.Fprintln(a, err)
	}
	report.Tail, report.OutputBytes = a.output.Close()
	a.driver.finish(a.ticket, &report)
	// This comes last, so that a slow logger does not hold up the report.
	if err != nil {
		a.driver.worker.log.Error("an attempt failed", "attempt", a, "cause", err)
	}
}
