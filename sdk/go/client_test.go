package quorate

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTheLifeOfAJob(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	job := handlerJob("对账 a&b")
	job.Every, job.Timeout, job.Shards = 36*time.Hour, 1500*time.Millisecond, Shards{Params: []string{"a", "b"}}
	created := must(c.CreateJob(ctx, job))
	equal(t, []any{created.Every, created.Timeout, created.Shards}, []any{job.Every, job.Timeout, job.Shards})
	equal(t, []any{created.Revision, created.Handler.Name, created.NextAt.IsZero()}, []any{int64(1), job.Name, false})
	equal(t, errors.Is(errorOf(c.CreateJob(ctx, job)), ErrNameTaken), true)

	equal(t, must(c.Pause(ctx, job.Name)).Paused, true)
	created.Retries = 2
	edited := must(c.PutJob(ctx, created.Job))
	equal(t, []any{edited.Retries, edited.Paused}, []any{2, true})
	equal(t, must(c.Resume(ctx, job.Name)).Paused, false)
	equal(t, len(collect(c.Jobs(ctx, "a&b"))), 1)
	equal(t, len(collect(c.Jobs(ctx, "other"))), 0)

	equal(t, errors.Join(c.DeleteJob(ctx, job.Name), c.DeleteJob(ctx, job.Name)), nil)
	equal(t, errors.Is(errorOf(c.Job(ctx, job.Name)), ErrNotFound), true)
	equal(t, must(c.UndeleteJob(ctx, job.Name)).Paused, true)

	job.Every, job.Cron = 0, "61 * * * *"
	refused := refusal(errorOf(c.PutJob(ctx, job)))
	equal(t, []any{refused.Status, refused.Code, refused.Field}, []any{422, "invalid", "cron"})
	for _, name := range []string{"", ".", ".."} {
		if err := c.DeleteJob(ctx, name); err == nil || refusal(err) != nil {
			t.Errorf("deleting %q gave %v", name, err)
		}
	}
}

func TestAJobThatIsReadAndWrittenBackLosesNothing(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	admin := newClient(t, Config{Servers: c.config.Servers, Token: c.node.Admin})
	must(admin.PutJob(ctx, Job{Name: "call", Namespace: "shop", Extra: map[string]any{
		"http":    map[string]any{"url": "http://" + c.node.Address + "/health", "method": "GET"},
		"notify":  map[string]any{"url": map[string]string{"secret": "alerts"}, "format": "webhook"},
		"backoff": "0s",
		"retries": 1,
	}}))
	shop := newClient(t, Config{Servers: c.config.Servers, Token: c.node.Admin, Namespace: "shop"})
	read := must(shop.Job(ctx, "call"))
	equal(t, read.Extra["backoff"], any(json.RawMessage(`"0s"`)))
	equal(t, must(admin.PutJobs(ctx, []Job{read.Job})).Unchanged, 1)

	var copied StoredJob
	equal(t, json.Unmarshal(must(json.Marshal(read)), &copied), nil)
	equal(t, copied, read)
}

func TestTriggersAndRuns(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	must(c.PutJob(ctx, handlerJob("report")))
	trigger := Trigger{Payload: "<p>", At: time.Date(2024, 3, 5, 2, 0, 0, 0, time.FixedZone("", 8*3600)), IdempotencyKey: "once"}
	run := must(c.Trigger(ctx, "report", trigger))
	equal(t, []any{run.Payload, run.ScheduledAt.Equal(trigger.At)}, []any{"<p>", true})
	equal(t, must(c.Trigger(ctx, "report", trigger)).ID, run.ID)
	must(c.Trigger(ctx, "report", Trigger{}))
	equal(t, len(collect(c.Runs(ctx, "report"))), 2)
	must(c.CancelRun(ctx, run.ID))
	equal(t, c.finished(t, run.ID).State, RunCancelled)
}

func version(number uint64) *uint64 { return &number }

func TestTimers(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	must(c.PutJob(ctx, handlerJob("remind")))
	timer := Timer{Key: "acme/订单 7?%", At: time.Now().Add(time.Hour), Payload: "p", Version: version(math.MaxUint64)}
	set := must(c.SetTimer(ctx, "remind", timer))
	equal(t, []any{set.Key, set.State, set.Version}, []any{timer.Key, TimerPending, timer.Version})
	must(c.SetTimer(ctx, "remind", Timer{Key: timer.Key, At: timer.At.Add(time.Hour), Version: version(1)}))
	equal(t, must(c.Timer(ctx, "remind", timer.Key)), set)
	equal(t, must(c.CancelTimer(ctx, "remind", timer.Key)).State, TimerCancelled)

	equal(t, errors.Is(errorOf(c.CancelTimer(ctx, "remind", "late")), ErrNotFound), true)
	must(c.CancelTimerVersion(ctx, "remind", "late", 2))
	equal(t, must(c.SetTimer(ctx, "remind", Timer{Key: "late", At: timer.At, Version: version(1)})).State, TimerCancelled)

	must(c.SetTimer(ctx, "remind", Timer{Key: "daily/9", Cron: "0 9 * * *", Timezone: "Asia/Tokyo"}))
	equal(t, refusal(errorOf(c.CancelTimers(ctx, "remind", ""))) != nil, true)
	equal(t, must(c.CancelTimers(ctx, "remind", "daily/")), 1)
}

func TestVersionZeroIsOutdatedAndNoVersionIsNot(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	must(c.PutJob(ctx, handlerJob("remind")))
	timer := func(payload string, version *uint64) Timer {
		return Timer{Key: "order", At: time.Now().Add(time.Hour), Payload: payload, Version: version}
	}
	equal(t, must(c.SetTimer(ctx, "remind", timer("first", version(0)))).Version, nil)
	must(c.SetTimer(ctx, "remind", timer("second", version(1))))

	late := timer("first", version(0))
	equal(t, must(c.SetTimer(ctx, "remind", late)).Payload, "second")
	equal(t, must(c.SetTimers(ctx, "remind", slices.Values([]Timer{late}))), Counts{Unchanged: 1})
	equal(t, must(c.SetTimer(ctx, "remind", timer("third", nil))).Payload, "third")
}

func TestManyTimersGoInParts(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	must(c.PutJob(ctx, handlerJob("remind")))
	timers := make([]Timer, timersPerPart+3)
	for i := range timers {
		timers[i] = Timer{Key: fmt.Sprintf("%05d", i), At: time.Now().Add(time.Hour)}
	}
	timers[timersPerPart+2] = Timer{Key: "wrong", Cron: "often"}
	counts, err := c.SetTimers(ctx, "remind", slices.Values(timers))
	var stopped *BulkError
	if !errors.As(err, &stopped) || refusal(err) == nil || strings.Contains(err.Error(), "[2]") {
		t.Fatalf("it gave %v", err)
	}
	equal(t, []any{counts.Created, stopped.Written, stopped.Index, stopped.Name}, []any{timersPerPart, timersPerPart, timersPerPart + 2, "wrong"})
	equal(t, must(c.SetTimers(ctx, "remind", slices.Values(timers[timersPerPart-1:timersPerPart+2]))), Counts{Created: 2, Unchanged: 1})
	equal(t, must(c.SetTimers(ctx, "remind", slices.Values(timers[:0]))), Counts{})
	equal(t, len(collect(c.Timers(ctx, "remind", "01"))), 1000)
}

func TestManyJobsGoParentsFirst(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	// The descriptions make the jobs too large for one part.
	jobs := make([]Job, 1200)
	for i := range jobs {
		jobs[i] = handlerJob(fmt.Sprint("job-", i))
		jobs[i].Description = strings.Repeat("x", 900)
	}
	jobs[0].After = []string{"job-1199"}
	counts := must(c.PutJobs(ctx, jobs))
	equal(t, []any{counts.Created, len(counts.Warnings) > 0}, []any{len(jobs), true})

	fault := func(jobs ...Job) string {
		var stopped *BulkError
		errors.As(errorOf(c.PutJobs(ctx, jobs)), &stopped)
		return fmt.Sprint(stopped.Index, " ", stopped.Name)
	}
	child, parent := handlerJob("child"), handlerJob("parent")
	child.After, parent.Cron = []string{"parent"}, "often"
	equal(t, fault(child, parent), "1 parent")
	equal(t, fault(child, jobs[1], child), "2 child")
	parent.Cron, parent.After = "", []string{"child"}
	equal(t, fault(child, parent), "0 child")
}
