package quorate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"quorate/internal/testnode"
	"quorate/internal/wire"
)

// The conformance suite covers the protocol. These tests cover what is Go's own.

func idle(context.Context, *Attempt) error { return nil }

func TestHowAHandlerEnds(t *testing.T) {
	c := startCluster(t)
	cases := map[string]struct {
		handler        Handler
		reason, output string
	}{
		"panic":  {func(context.Context, *Attempt) error { panic("broken") }, "error", "panic: broken\n"},
		"goexit": {func(context.Context, *Attempt) error { runtime.Goexit(); return nil }, "error", "without returning\n"},
		"wrapped stop": {func(context.Context, *Attempt) error {
			return fmt.Errorf("of another attempt: %w", ErrTimeout)
		}, "error", "timed out\n"},
		"not json": {func(_ context.Context, a *Attempt) error { return a.SetResult(math.NaN()) }, "bad_result", "NaN\n"},
		"too large": {func(_ context.Context, a *Attempt) error {
			_ = a.SetResult(strings.Repeat("x", wire.ResultBytes))
			return nil
		}, "bad_result", "may have 1048576\n"},
		"skip, then an error": {func(_ context.Context, a *Attempt) error {
			a.Skip("a holiday")
			return errors.New("broken")
		}, "error", "a holiday\nbroken\n"},
		"largest": {func(_ context.Context, a *Attempt) error {
			return a.SetResult(strings.Repeat("<", wire.ResultBytes-2))
		}, "", ""},
		"logs": {func(ctx context.Context, a *Attempt) error {
			a.Logger().Info("paid", "value", ctx.Value(contextKey{}))
			return nil
		}, "", `level=INFO msg=paid value="from Run"` + "\n"},
		"timeout": {func(ctx context.Context, a *Attempt) error {
			<-ctx.Done()
			fmt.Fprintln(a, errors.Is(context.Cause(ctx), ErrTimeout))
			return ctx.Err()
		}, "timeout", "true\n"},
	}
	worker := newWorker(WorkerOptions{Config: c.config})
	for name, each := range cases {
		job := Job{Name: name}
		if name == "timeout" {
			job.Timeout = time.Second
		}
		worker.Declare(job, each.handler)
	}
	serve(t, worker)
	equal(t, worker.WaitReady(t.Context()), nil)
	for name, want := range cases {
		got := c.finished(t, must(c.Trigger(t.Context(), name, Trigger{})).ID).Shards[0].Attempts[0]
		if got.Reason != want.reason || !strings.HasSuffix(got.Output, want.output) {
			t.Errorf("%s ended as %q, with the output %q", name, got.Reason, got.Output)
		}
	}
}

func TestAChildReadsItsParentsResults(t *testing.T) {
	c := startCluster(t)
	worker := newWorker(WorkerOptions{Config: c.config})
	worker.Declare(Job{Name: "count", Shards: Shards{Count: 3}}, func(_ context.Context, a *Attempt) error {
		if a.Shard == 1 {
			return nil
		}
		return a.SetResult(10 + a.Shard)
	})
	seen := make(chan []any, 1)
	worker.Declare(Job{Name: "sum", After: []string{"count"}}, func(ctx context.Context, a *Attempt) error {
		inputs, err := a.Inputs(ctx)
		counts, _ := DecodeResults[int](inputs["count"])
		seen <- []any{err, counts, errors.Is(errorOf(DecodeResults[int](inputs["cuont"])), ErrNotFound)}
		return nil
	})
	serve(t, worker)
	equal(t, worker.WaitReady(t.Context()), nil)
	run := must(c.Trigger(t.Context(), "count", Trigger{}))
	equal(t, <-seen, []any{nil, []int{10, 0, 12}, true})
	equal(t, must(DecodeResults[int](must(c.Results(t.Context(), run.ID)))), []int{10, 0, 12})
}

func TestANodesGrantsAreReadTheFastWay(t *testing.T) {
	c := startCluster(t)
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(c.config.Servers[0])))
	address := mock(t, func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r)
		if _, fast := wire.ScanGrants(answer.Body.Bytes()); !fast && strings.Contains(answer.Body.String(), `"grants"`) {
			t.Errorf("it cannot scan %s", answer.Body)
		}
		w.WriteHeader(answer.Code)
		w.Write(answer.Body.Bytes())
	})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	worker := newWorker(WorkerOptions{Config: Config{Servers: []string{address}, Token: c.config.Token}})
	worker.Declare(Job{Name: "plain"}, idle)
	serve(t, worker)
	equal(t, worker.WaitReady(t.Context()), nil)
	equal(t, c.finished(t, must(c.Trigger(t.Context(), "plain", Trigger{})).ID).State, RunSucceeded)
}

func TestADrainLeavesAHandlersContextAlone(t *testing.T) {
	c := startCluster(t)
	worker := newWorker(WorkerOptions{Config: c.config, Drain: math.MaxInt64})
	started, release := make(chan struct{}), make(chan struct{})
	worker.Declare(Job{Name: "slow"}, func(ctx context.Context, _ *Attempt) error {
		close(started)
		<-release
		return ctx.Err()
	})
	stop := serve(t, worker)
	equal(t, worker.WaitReady(t.Context()), nil)
	run := must(c.Trigger(t.Context(), "slow", Trigger{}))
	<-started
	go stop()
	testnode.Eventually(t, "it drains", func() bool { return strings.Contains(c.node.Run(t, "workers"), "draining") })
	close(release)
	equal(t, stop(), nil)
	equal(t, must(c.Run(t.Context(), run.ID)).State, RunSucceeded)
}

func TestARefusedJobIsNamedAndKeepsNoOtherOut(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	must(c.PutJob(ctx, Job{Name: "theirs", Handler: JobHandler{Group: "others"}}))
	var logged strings.Builder
	worker := newWorker(WorkerOptions{Config: c.config, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	// Halving parts the child from its parent, which comes later.
	worker.Declare(Job{Name: "child", After: []string{"parent"}}, idle)
	worker.Declare(Job{Name: "misspelt", Cron: "often"}, idle)
	worker.Declare(Job{Name: "theirs"}, idle)
	worker.Declare(Job{Name: "parent"}, idle)
	stop := serve(t, worker)

	err := worker.WaitReady(ctx)
	equal(t, refusal(err).Field, "cron")
	if !regexp.MustCompile(`^quorate: cron: .*"misspelt"\)\n.*"theirs"\)$`).MatchString(err.Error()) {
		t.Errorf("it gave %v", err)
	}
	equal(t, must(c.Job(ctx, "child")).After, []string{"parent"})
	equal(t, c.finished(t, must(c.Trigger(ctx, "parent", Trigger{})).ID).State, RunSucceeded)
	equal(t, stop(), nil)
	equal(t, regexp.MustCompile(`job=\w+`).FindAllString(logged.String(), -1), []string{"job=misspelt", "job=theirs"})
}

func TestWaitReadyGivesTheRefusalOfAToken(t *testing.T) {
	c := startCluster(t)
	stranger := newWorker(WorkerOptions{Config: Config{Servers: c.config.Servers, Token: "wrong"}})
	serve(t, stranger)
	equal(t, refusal(stranger.WaitReady(t.Context())).Code, "unauthorized")
}

func TestAMistakeInRegisteringPanics(t *testing.T) {
	worker := newWorker(WorkerOptions{Config: Config{Servers: []string{answering(t, 503, "")}, Token: "t"}})
	worker.Handle("taken", idle)
	for want, mistake := range map[string]func(){
		"already":                 func() { worker.Declare(Job{Name: "taken"}, idle) },
		"needs a name":            func() { worker.Declare(Job{}, idle) },
		"other than its own":      func() { worker.Declare(Job{Name: "a", Handler: JobHandler{Group: "other"}}, idle) },
		"less than a millisecond": func() { worker.Declare(Job{Name: "a", Every: 30}, idle) },
		"a Count of 2":            func() { worker.Declare(Job{Name: "a", Shards: Shards{2, []string{"x"}}}, idle) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s, want %q", got, want)
				}
			}()
			mistake()
		}()
	}
}

func TestTheDueTimeHasTheClustersOffset(t *testing.T) {
	const local = "2024-03-05T02:00:00+08:00"
	due := must(time.Parse(time.RFC3339, local)).UTC()
	// This host has rules for the first, other rules for the second, and none for the third.
	for _, zone := range []string{"Asia/Shanghai", "Asia/Tokyo", "Nowhere/New"} {
		got := inZone(due, zone, local)
		equal(t, []string{got.Format(time.RFC3339), got.Location().String()}, []string{local, zone})
	}
}

func TestAHandlerCanBeTestedWithAnAttemptOfItsOwn(t *testing.T) {
	a := &Attempt{ShardParam: "Beijing"}
	a.Logger().Info("due", "at", a.Due())
	equal(t, errors.Join(a.SetResult(1), errorOf(a.Inputs(t.Context()))), nil)
}
