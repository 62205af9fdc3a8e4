package quorate

import (
	"context"
	"fmt"
	"sync"
)

// readiness is whether a worker has joined and declared its jobs, or else what is in the way.
type readiness struct {
	// It is closed at the first outcome that waiting would not change.
	settled chan struct{}

	mu        sync.Mutex
	isSettled bool
	outcome   error
	trouble   error
}

// settle records the latest outcome, which is nil for a worker that is ready.
func (r *readiness) settle(outcome error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcome = outcome
	if !r.isSettled {
		r.isSettled = true
		close(r.settled)
	}
}

// note records a failure that may pass.
func (r *readiness) note(trouble error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trouble = trouble
}

func (r *readiness) wait(ctx context.Context) error {
	select {
	case <-r.settled:
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.isSettled:
		return r.outcome
	case r.trouble != nil:
		return fmt.Errorf("%w (%w)", r.trouble, ctx.Err())
	}
	return ctx.Err()
}
