package quorate

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"quorate/internal/testnode"
	"quorate/internal/wire"
)

// leader stands in for a cluster where a test needs what a real one does not do on demand. It
// offers a number of tickets, and grants every claim.
type leader struct {
	// More members of each grant, each with a comma before it.
	terms string
	// If it returns true, it has answered the call.
	intercept func(route string, w http.ResponseWriter) bool

	mu                sync.Mutex
	tickets, offered  int
	reported, updates int
	left              bool
}

func (l *leader) worker(t testing.TB, options WorkerOptions, handler Handler) *Worker {
	options.Config = Config{Servers: []string{mock(t, l.serve)}, Token: "t"}
	worker := newWorker(options)
	worker.Handle("act", handler)
	return worker
}

func (l *leader) serve(w http.ResponseWriter, r *http.Request) {
	route := path.Base(r.URL.Path)
	body, _ := io.ReadAll(r.Body)
	switch {
	case l.intercept != nil && l.intercept(route, w):
	case route == "poll":
		json.NewEncoder(w).Encode(wire.Work{Offers: l.offers()})
	case route == "update":
		w.Write(l.update(string(body)))
	}
}

func (l *leader) offers() []string {
	offers := []string{}
	l.mu.Lock()
	for ; l.offered < min(l.tickets, l.reported+5*wire.Batch); l.offered++ {
		offers = append(offers, "12-"+strconv.Itoa(l.offered)+".0.1")
	}
	l.mu.Unlock()
	if len(offers) == 0 {
		time.Sleep(time.Millisecond)
	}
	return offers
}

// update reads the body as plain text, so that a benchmark spends its time in the worker.
func (l *leader) update(body string) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.updates++
	l.reported += strings.Count(body, `"result":"succeeded"`)
	l.left = l.left || strings.Contains(body, `"leaving":true`)
	_, claims, _ := strings.Cut(body, `"claims":[`)
	claims, _, _ = strings.Cut(claims, "]")
	const grant = `,"fence":"88213","hold_ms":10000,"claim_hold_ms":0,"namespace":"default","job":"settle",` +
		`"run":"12-4051","due_ms":1798761600000,"shard":0,"shards":1,"date":"2027-01-01",` +
		`"local_time":"2027-01-01T08:00:00+08:00","timezone":"Asia/Shanghai","attempt":1,` +
		`"idempotency_key":"default/settle/2027-01-01T00:00:00Z/0","handler":{"group":"tests","name":"act"}`
	answer := append(make([]byte, 0, 32*len(claims)+64), `{"grants":[`...)
	separator := ""
	for ticket := range strings.FieldsFuncSeq(claims, func(r rune) bool { return r == ',' }) {
		for _, text := range []string{separator, `{"ticket":`, ticket, grant, l.terms, "}"} {
			answer = append(answer, text...)
		}
		separator = ","
	}
	return append(answer, "]}"...)
}

func (l *leader) awaitReports(t testing.TB) {
	testnode.Eventually(t, "all are reported", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.reported >= l.tickets
	})
}

func TestAnAnswerThatIsNotANodesNeitherRenewsNorAcknowledges(t *testing.T) {
	t.Parallel()
	var impostor atomic.Bool
	l := &leader{tickets: 1, terms: `,"hold_ms":2000`, intercept: func(_ string, w http.ResponseWriter) bool {
		return impostor.Load() && errorOf(io.WriteString(w, "{}")) == nil
	}}
	cause := make(chan error, 1)
	serve(t, l.worker(t, WorkerOptions{}, func(ctx context.Context, _ *Attempt) error {
		impostor.Store(true)
		select {
		case <-ctx.Done():
		case <-time.After(testnode.Patience):
		}
		cause <- context.Cause(ctx)
		return nil
	}))
	equal(t, <-cause, ErrWorkerLost)
	impostor.Store(false)

	var swallowed atomic.Int32
	l = &leader{tickets: 1, intercept: func(route string, w http.ResponseWriter) bool {
		return route == "update" && swallowed.Add(1) == 2 && errorOf(io.WriteString(w, "{}")) == nil
	}}
	serve(t, l.worker(t, WorkerOptions{}, idle))
	l.awaitReports(t)
}

func TestAHandlerIsNotCalledOnceItsHoldHasRunOut(t *testing.T) {
	l := &leader{}
	d := newDriver(t.Context(), l.worker(t, WorkerOptions{}, func(context.Context, *Attempt) error {
		t.Error("the handler was called")
		return nil
	}))
	// The grant was in time, and nothing has looked at the clock since, as in a process that was frozen.
	then := clock() - time.Minute
	d.session.Polled(&wire.Work{Offers: []string{"a"}}, then, then)
	d.session.Update(then)
	d.session.Updated([]*wire.Grant{{Ticket: "a", HoldMS: 10_000, Handler: wire.Handler{Name: "act"}}}, then, then)
	d.starting[0].run()
	equal(t, d.session.Update(clock()).Disowned, []string{"a"})
}

func TestAWorkerDoesNotLeaveWhileAHandlerRuns(t *testing.T) {
	t.Parallel()
	l, started := &leader{tickets: 1}, make(chan struct{})
	stop := serve(t, l.worker(t, WorkerOptions{Drain: -1}, func(context.Context, *Attempt) error {
		close(started)
		<-t.Context().Done()
		return nil
	}))
	<-started
	equal(t, fmt.Sprint(stop()), "quorate: handlers that have not returned: 1")
	l.mu.Lock()
	defer l.mu.Unlock()
	equal(t, l.left, false)
}

func TestAWorkerThatNeverJoinedSaysWhyAndStops(t *testing.T) {
	t.Parallel()
	l := &leader{intercept: func(_ string, w http.ResponseWriter) bool {
		http.Error(w, `{"code": "no_quorum", "detail": "no leader"}`, http.StatusServiceUnavailable)
		return true
	}}
	worker := l.worker(t, WorkerOptions{}, idle)
	stop := serve(t, worker)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	testnode.Eventually(t, "it says why", func() bool { return strings.Contains(worker.WaitReady(over).Error(), "no leader") })
	equal(t, stop(), nil)
}

func TestTheShardsOfARunShareOneFetchOfItsInputs(t *testing.T) {
	t.Parallel()
	var fetches atomic.Int32
	l := &leader{tickets: 50, terms: `,"inputs":"1"`, intercept: func(route string, w http.ResponseWriter) bool {
		if route == "inputs" && fetches.Add(1) > 1 {
			io.WriteString(w, `{"parent": {"state": "succeeded", "results": [1]}}`)
		}
		return route == "inputs"
	}}
	serve(t, l.worker(t, WorkerOptions{}, func(ctx context.Context, a *Attempt) error { return errorOf(a.Inputs(ctx)) }))
	l.awaitReports(t)
	// The first answer was unreadable.
	equal(t, fetches.Load(), 2)
}

// BenchmarkEmptyAttempts measures all that a worker does for an attempt, over HTTP on loopback.
func BenchmarkEmptyAttempts(b *testing.B) {
	l := &leader{tickets: b.N}
	b.ReportAllocs()
	stop := serve(b, l.worker(b, WorkerOptions{Slots: 10_000}, idle))
	l.awaitReports(b)
	equal(b, stop(), nil)
	b.ReportMetric(float64(b.N)/float64(l.updates), "attempts/update")
}
