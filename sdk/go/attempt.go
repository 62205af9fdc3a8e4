package quorate

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"quorate/internal/output"
	"quorate/internal/session"
	"quorate/internal/wire"
)

// Attempt is one try at one shard of a run. Its methods are safe for concurrent use.
type Attempt struct {
	Namespace string
	Job       string
	// Run is the run's id.
	Run string
	// Shard counts from 0, and Shards is how many the run has.
	Shard, Shards int
	// ShardParam is the shard's parameter, and Param is the job's Handler.Param.
	ShardParam, Param string
	// Number is 1 for the shard's first attempt.
	Number int
	// Fence rises with every attempt in the cluster, so a store can refuse an outdated one.
	Fence uint64
	// IdempotencyKey is the same for all attempts of this shard of this due time or timer.
	IdempotencyKey string
	// Payload is that of the timer or the trigger.
	Payload string
	// Timer is the key of the timer that made the run, if one did.
	Timer        string
	TimerVersion uint64
	// Manual is set if the due time does not tell the run from others, as when it was triggered.
	Manual bool
	// Worker is the name of this worker.
	Worker string

	driver *driver
	ticket *session.Ticket
	grant  *wire.Grant
	ctx    context.Context
	cancel context.CancelCauseFunc
	output output.Buffer

	mu        sync.Mutex
	result    []byte
	badResult error
	skipped   bool
}

func newAttempt(d *driver, ticket *session.Ticket, grant *wire.Grant) *Attempt {
	a := &Attempt{
		Namespace:      grant.Namespace,
		Job:            grant.Job,
		Run:            grant.Run,
		Shard:          grant.Shard,
		Shards:         grant.Shards,
		ShardParam:     grant.Param,
		Param:          grant.Handler.Param,
		Number:         grant.Attempt,
		Fence:          grant.Fence,
		IdempotencyKey: grant.IdempotencyKey,
		Payload:        grant.Payload,
		Timer:          grant.Timer,
		TimerVersion:   grant.TimerVersion,
		Manual:         grant.Manual,
		Worker:         d.caller.Worker,
		driver:         d,
		ticket:         ticket,
		grant:          grant,
	}
	a.ctx, a.cancel = context.WithCancelCause(d.values)
	a.output.Open(&d.uploads, grant.Ticket)
	return a
}

// Due is the due time, however late the attempt starts. It is in the job's zone, so its date is
// the day that the job is for. In an Attempt that a test made for itself, it is the zero time.
func (a *Attempt) Due() time.Time {
	if a.grant == nil {
		return time.Time{}
	}
	return inZone(time.UnixMilli(a.grant.DueMS), a.grant.Timezone, a.grant.LocalTime)
}

// Write adds to the attempt's output, which `quorate logs` shows. It never waits for the network,
// and fails only once the handler has returned.
func (a *Attempt) Write(data []byte) (int, error) { return a.output.Write(data) }

// Logger makes a logger that writes lines of text to the attempt's output.
func (a *Attempt) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(a, nil)) }

// LogValue names the attempt in the program's own log, as in slog.Info("paid", "attempt", attempt).
func (a *Attempt) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("job", a.Job), slog.String("run", a.Run), slog.Int("shard", a.Shard), slog.Int("number", a.Number))
}

// SetResult sets what the attempt gives the job's children if it succeeds. The shards of a run may
// give 1 MiB of JSON in all. If the value is larger, or cannot be written as JSON, SetResult returns
// an error, and the attempt fails with the reason bad_result unless another value is set.
func (a *Attempt) SetResult(value any) error {
	text, err := encode(value)
	if len(text) > wire.ResultBytes {
		text, err = nil, fmt.Errorf("quorate: the result has %d bytes of JSON, and may have %d", len(text), wire.ResultBytes)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.result, a.badResult = text, err
	return err
}

// Skip says that there is nothing to do, and adds the reason to the output. If the handler then returns
// nil, its shard ends as skipped, with no result, retry or alert.
func (a *Attempt) Skip(reason string) {
	fmt.Fprintln(a, reason)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.skipped = true
}

// Inputs gives the results of the run's parents, by their names. It may wait for the cluster, and
// keeps trying until ctx ends or the attempt is stopped. The run's shards share what it gives, so do
// not change that.
func (a *Attempt) Inputs(ctx context.Context) (map[string]Results, error) {
	if a.grant == nil || a.grant.Inputs == nil {
		return map[string]Results{}, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()
	return a.driver.inputs.get(ctx, inputsKey{a.grant.Run, *a.grant.Inputs})
}
