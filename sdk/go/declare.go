package quorate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"quorate/internal/wire"
)

// declaration is a job that the worker declares.
type declaration struct {
	name string
	job  json.RawMessage
}

// refusedJob is a declaration that the cluster refused when it was sent alone.
type refusedJob struct {
	declaration
	cause *RefusedError
}

func (d *driver) declareLoop(ctx context.Context) {
	if !d.awaitJoining(ctx) {
		return
	}
	w := d.worker
	if len(w.jobs) == 0 {
		w.readiness.settle(nil)
		return
	}
	var logged map[string]string
	for pause := time.Duration(0); sleep(ctx, pause) && !d.isReplaced(); {
		refused, err := d.declareAll(ctx, w.jobs)
		pause = declarePause
		switch cause := refusal(err); {
		case err == nil:
			logged = w.reportRefusals(refused, logged)
		case cause != nil && cause.Status == http.StatusUnauthorized:
			// The poll loop meets the same refusal, and logs it.
			w.readiness.settle(err)
		default:
			pause = refusedPause
			w.readiness.note(err)
		}
	}
}

// reportRefusals settles the worker's readiness. A refusal comes back at every repeat, so it logs
// only those that are not in logged, and gives the details by job for the next call.
func (w *Worker) reportRefusals(refused []refusedJob, logged map[string]string) map[string]string {
	details := map[string]string{}
	var failures []error
	for _, job := range refused {
		details[job.name] = job.cause.Detail
		failures = append(failures, fmt.Errorf("%w (in the job %q)", job.cause, job.name))
		if logged[job.name] != job.cause.Detail {
			w.log.Error("the cluster refuses a declared job", "job", job.name, "cause", job.cause.Detail)
		}
	}
	w.readiness.settle(errors.Join(failures...))
	return details
}

// declareAll declares every job that the cluster will take, and gives the rest. The error is a
// failure for which no job is at fault.
func (d *driver) declareAll(ctx context.Context, jobs []declaration) ([]refusedJob, error) {
	for {
		refused, err := d.declareSome(ctx, jobs)
		if err != nil || len(refused) == 0 || len(refused) == len(jobs) {
			return refused, err
		}
		// A job that was refused for want of its parent may be taken now that the parent has been.
		jobs = make([]declaration, len(refused))
		for i, job := range refused {
			jobs[i] = job.declaration
		}
	}
}

// declareSome halves a refused list until each wrong job is alone, because a call is all or none.
func (d *driver) declareSome(ctx context.Context, jobs []declaration) ([]refusedJob, error) {
	body := wire.Declare{Caller: d.caller, Jobs: []json.RawMessage{}}
	for _, each := range jobs {
		body.Jobs = append(body.Jobs, each.job)
	}
	err := d.post(ctx, "declare", body, callTime, &wire.Declared{})
	cause := refusal(err)
	if cause == nil || cause.Status == http.StatusUnauthorized || len(jobs) == 0 {
		return nil, err
	}
	// A process that has been replaced gets a conflict too, even if it declares nothing.
	if cause.Status == http.StatusConflict {
		if _, err := d.declareSome(ctx, nil); err != nil {
			return nil, err
		}
	}
	if len(jobs) == 1 {
		cause.Detail = placeInPart.ReplaceAllString(cause.Detail, "")
		return []refusedJob{{jobs[0], cause}}, nil
	}
	first, err := d.declareSome(ctx, jobs[:len(jobs)/2])
	if err != nil {
		return nil, err
	}
	second, err := d.declareSome(ctx, jobs[len(jobs)/2:])
	return append(first, second...), err
}
