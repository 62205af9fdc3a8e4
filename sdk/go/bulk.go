package quorate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"net/http"
	"regexp"
)

// A part of jobs is smaller than a request may be, since firing waits while it is applied.
const (
	jobsPerPart       = 2000
	jobBytesPerPart   = 1 << 20
	timersPerPart     = 10_000
	timerBytesPerPart = 8 << 20
)

// Counts says what a bulk call did.
type Counts struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
	// Warnings are about jobs that were written, and may not run.
	Warnings []Warning `json:"warnings,omitzero"`
}

// Warning says what may keep a job from running.
type Warning struct {
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Message   string `json:"message"`
}

// PutJobs creates or overwrites any number of jobs. They go parents first, in parts of 2,000 jobs
// or 1 MiB. Each part is all or none, and the first that fails ends the call with a [BulkError].
func (c *Client) PutJobs(ctx context.Context, jobs []Job) (Counts, error) {
	order, err := parentsFirst(jobs, cmp.Or(c.nodes.namespace, "default"))
	if err != nil {
		return Counts{}, err
	}
	b := bulk{client: c, call: route(http.MethodPost, "jobs"), maxItems: jobsPerPart, maxBytes: jobBytesPerPart}
	for _, index := range order {
		if err := b.add(ctx, item{index, jobs[index].Name}, withHandlerName(jobs[index])); err != nil {
			return b.counts, err
		}
	}
	err = b.flush(ctx)
	return b.counts, err
}

// SetTimers sets any number of timers, and holds only one part of them in memory. Give each key
// once. They go in order, in parts of 10,000 timers or 8 MiB. Each part is all or none, and the
// first that fails ends the call with a [BulkError]. For a slice, pass slices.Values(timers).
func (c *Client) SetTimers(ctx context.Context, job string, timers iter.Seq[Timer]) (Counts, error) {
	call := route(http.MethodPost, "jobs", job, "timers")
	b := bulk{client: c, call: call, keyed: true, maxItems: timersPerPart, maxBytes: timerBytesPerPart}
	index := 0
	for timer := range timers {
		if err := b.add(ctx, item{index, timer.Key}, timer); err != nil {
			return b.counts, err
		}
		index++
	}
	err := b.flush(ctx)
	return b.counts, err
}

// parentsFirst gives an order of the jobs in which each part is valid once those before it are written.
func parentsFirst(jobs []Job, namespace string) ([]int, error) {
	type key struct{ namespace, name string }
	keyOf := func(index int, name string) key { return key{cmp.Or(jobs[index].Namespace, namespace), name} }
	fault := func(index int, message string) error {
		return &BulkError{Index: index, Name: jobs[index].Name, Err: errors.New("quorate: " + message)}
	}
	indexes := make(map[key]int, len(jobs))
	for index, job := range jobs {
		if _, twice := indexes[keyOf(index, job.Name)]; twice {
			return nil, fault(index, "a job is given twice")
		}
		indexes[keyOf(index, job.Name)] = index
	}

	order := make([]int, 0, len(jobs))
	entered, placed := make([]bool, len(jobs)), make([]bool, len(jobs))
	var place func(index int) error
	place = func(index int) error {
		if placed[index] {
			return nil
		}
		if entered[index] {
			return fault(index, "a job is in a cycle of After")
		}
		entered[index] = true
		for _, name := range jobs[index].After {
			if parent, given := indexes[keyOf(index, name)]; given {
				if err := place(parent); err != nil {
					return err
				}
			}
		}
		placed[index] = true
		order = append(order, index)
		return nil
	}
	for index := range jobs {
		if err := place(index); err != nil {
			return nil, err
		}
	}
	return order, nil
}

// item is a job or a timer as the caller knows it.
type item struct {
	index int
	name  string
}

// bulk gathers items into parts, and sends each once it is full.
type bulk struct {
	client *Client
	call   call
	// Whether the route takes an idempotency key.
	keyed              bool
	maxItems, maxBytes int

	items   []item
	body    []byte
	written int
	counts  Counts
}

// add lets an item that is larger than a part go alone, for the cluster to judge.
func (b *bulk) add(ctx context.Context, it item, value any) error {
	text, err := encode(value)
	if err != nil {
		return &BulkError{Written: b.written, Index: it.index, Name: it.name, Err: err}
	}
	if len(b.items) == b.maxItems || len(b.body)+len(text)+len(",]") > b.maxBytes {
		if err := b.flush(ctx); err != nil {
			return err
		}
	}
	separator := byte(',')
	if len(b.items) == 0 {
		separator = '['
	}
	b.items, b.body = append(b.items, it), append(append(b.body, separator), text...)
	return nil
}

// placeInPart starts the detail of a refusal. It would mislead a caller, who knows nothing of parts.
var placeInPart = regexp.MustCompile(`^\[\d+\][.:] ?`)

func (b *bulk) flush(ctx context.Context) error {
	if len(b.items) == 0 {
		return nil
	}
	b.call.body = append(b.body, ']')
	if b.keyed {
		b.call.header = idempotent(rand.Text())
	}
	counts, err := send[Counts](ctx, b.client, b.call)
	if err != nil {
		failure := &BulkError{Written: b.written, Index: -1, Err: err}
		if refused := refusal(err); refused != nil && refused.index != nil && uint(*refused.index) < uint(len(b.items)) {
			failure.Index, failure.Name = b.items[*refused.index].index, b.items[*refused.index].name
			refused.Detail = placeInPart.ReplaceAllString(refused.Detail, "")
		}
		return failure
	}
	b.written += len(b.items)
	b.counts.Created += counts.Created
	b.counts.Updated += counts.Updated
	b.counts.Unchanged += counts.Unchanged
	b.counts.Warnings = append(b.counts.Warnings, counts.Warnings...)
	// The body is not used again, since the transport may still be reading it for a try that failed.
	b.items, b.body = b.items[:0], nil
	return nil
}
