package quorate

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"quorate/internal/wire"
)

const (
	defaultSlots = 16
	defaultDrain = 30 * time.Second
)

// Handler does the work of one attempt, on a goroutine of its own. It succeeds by returning nil,
// and fails by returning an error or by panicking.
//
// When the attempt must stop, ctx is cancelled, and [context.Cause] gives [ErrCancelled],
// [ErrTimeout], [ErrWorkerLost] or [ErrWorkerStopped]. The attempt keeps its slot until the handler
// returns, and is then recorded with that cause, whatever the handler returned.
type Handler func(ctx context.Context, attempt *Attempt) error

// WorkerOptions may be left empty.
type WorkerOptions struct {
	Config
	// Name must not be shared by two live processes. The default is the host's name, the process id
	// and a random part.
	Name string
	// Labels are matched against a job's Selector.
	Labels map[string]string
	// Slots is the most attempts at once, up to 100,000. The default is 16.
	Slots int
	// Drain is how long attempts may go on once the worker is told to stop. The default is 30
	// seconds, and a negative one stops them at once.
	Drain time.Duration
	// Logger gets the worker's own messages. The default is [slog.Default].
	Logger *slog.Logger
}

// Worker serves the handlers of one group. All instances of an application share the group.
type Worker struct {
	nodes     *nodes
	group     string
	options   WorkerOptions
	log       *slog.Logger
	readiness readiness

	// Once started is set, the rest is fixed, and is read without the lock.
	mu       sync.Mutex
	started  bool
	handlers map[string]Handler
	jobs     []declaration
}

// NewWorker checks the options. It does not contact the cluster.
func NewWorker(group string, options WorkerOptions) (*Worker, error) {
	if group == "" {
		return nil, errors.New("quorate: a worker needs a group")
	}
	if options.Slots < 0 || options.Slots > wire.MaxSlots {
		return nil, fmt.Errorf("quorate: Slots is %d, and must be from 1 to %d", options.Slots, wire.MaxSlots)
	}
	nodes, err := newNodes(options.Config)
	if err != nil {
		return nil, err
	}
	options.Name = cmp.Or(options.Name, uniqueName())
	options.Labels = maps.Clone(options.Labels)
	options.Slots = cmp.Or(options.Slots, defaultSlots)
	options.Drain = max(0, cmp.Or(options.Drain, defaultDrain))
	return &Worker{
		nodes:     nodes,
		group:     group,
		options:   options,
		log:       cmp.Or(options.Logger, slog.Default()).With("worker", options.Name),
		readiness: readiness{settled: make(chan struct{})},
		handlers:  map[string]Handler{},
	}, nil
}

func uniqueName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%.150s-%d-%s", cmp.Or(host, "worker"), os.Getpid(), strings.ToLower(rand.Text()[:6]))
}

// Name is the worker's name in the cluster.
func (w *Worker) Name() string { return w.options.Name }

// Handle serves a handler for jobs that are defined elsewhere. It panics if the name is empty or
// taken, if the handler is nil, or if Run has been called.
func (w *Worker) Handle(name string, handler Handler) { w.register(name, handler, nil) }

// Declare serves a handler under the job's name, and has the worker create or update the job while
// it runs. Of job.Handler, set only Param. It panics as Handle does, and if the job names another
// handler or cannot be written as JSON. [Worker.WaitReady] says whether the cluster took the job.
func (w *Worker) Declare(job Job, handler Handler) {
	if cmp.Or(job.Handler.Group, w.group) != w.group || cmp.Or(job.Handler.Name, job.Name) != job.Name {
		panic(fmt.Sprintf("quorate: the declared job %q names a handler other than its own", job.Name))
	}
	job.Handler.Group, job.Handler.Name = w.group, job.Name
	text, err := encode(job)
	if err != nil {
		panic(fmt.Sprintf("%v, in the job %q", err, job.Name))
	}
	w.register(job.Name, handler, text)
}

func (w *Worker) register(name string, handler Handler, job json.RawMessage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case name == "" || handler == nil:
		panic("quorate: a handler needs a name and a function")
	case w.started:
		panic(fmt.Sprintf("quorate: the handler %q comes too late: the worker has started", name))
	case w.handlers[name] != nil:
		panic(fmt.Sprintf("quorate: there is a handler named %q already", name))
	}
	w.handlers[name] = handler
	if job != nil {
		w.jobs = append(w.jobs, declaration{name, job})
	}
}

// Run serves until ctx ends, and then drains: it takes no more work, lets attempts finish and
// delivers their results. While the cluster is down it keeps trying. It may be called once.
//
// Handlers get the values of ctx, and not its cancellation. Keep what they use open until Run
// returns. The error is nil unless a handler has not returned, or a result was not acknowledged.
func (w *Worker) Run(ctx context.Context) error {
	w.mu.Lock()
	again := w.started
	w.started = true
	w.mu.Unlock()
	if again {
		return errors.New("quorate: a worker runs only once")
	}
	defer w.nodes.transport.CloseIdleConnections()
	defer w.readiness.settle(errors.New("quorate: the worker has stopped"))
	for pause := time.Duration(0); sleep(ctx, pause); pause = longestPause {
		if err := newDriver(ctx, w).run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// WaitReady waits until the worker has joined the cluster and its declared jobs exist. If the
// cluster refuses the token, it returns that [RefusedError] at once. If the cluster refuses some
// jobs, the others are declared, and the error names each refused job and wraps its RefusedError.
// The worker keeps trying, so a program that must not run without its jobs should exit.
func (w *Worker) WaitReady(ctx context.Context) error { return w.readiness.wait(ctx) }

func (w *Worker) poll(caller wire.Caller) wire.Poll {
	names := slices.AppendSeq([]string{}, maps.Keys(w.handlers))
	slices.Sort(names)
	return wire.Poll{
		Caller: caller, Group: w.group, Handlers: names, Labels: w.options.Labels, Slots: w.options.Slots,
		OneNamespace: true,
	}
}
