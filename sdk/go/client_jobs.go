package quorate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"net/http"
)

// CreateJob creates a job. If the name is taken, the error matches [ErrNameTaken].
func (c *Client) CreateJob(ctx context.Context, job Job) (StoredJob, error) {
	call := putJob(job)
	call.header, call.refusesRepeat = http.Header{"If-None-Match": {"*"}}, true
	return send[StoredJob](ctx, c, call)
}

// PutJob creates a job, or overwrites the one of that name. A paused job stays paused.
func (c *Client) PutJob(ctx context.Context, job Job) (StoredJob, error) {
	return send[StoredJob](ctx, c, putJob(job))
}

func putJob(job Job) call {
	call := route(http.MethodPut, "jobs", job.Name)
	call.value, call.query = withHandlerName(job), optional("namespace", job.Namespace)
	return call
}

func withHandlerName(job Job) Job {
	// A job of XXL-JOB's that brings its own source has a group and no handler's name.
	if job.Handler.Group != "" && job.Extra["xxl"] == nil {
		job.Handler.Name = cmp.Or(job.Handler.Name, job.Name)
	}
	return job
}

// Job gives one job.
func (c *Client) Job(ctx context.Context, name string) (StoredJob, error) {
	return send[StoredJob](ctx, c, route(http.MethodGet, "jobs", name))
}

// Jobs gives the jobs with search in their name or description, by name. An error ends the list.
func (c *Client) Jobs(ctx context.Context, search string) iter.Seq2[StoredJob, error] {
	return list[StoredJob](ctx, c, optional("search", search), "jobs")
}

// DeleteJob deletes a job, if it exists. For 30 days, UndeleteJob brings it back.
func (c *Client) DeleteJob(ctx context.Context, name string) error {
	if err := c.do(ctx, route(http.MethodDelete, "jobs", name), nil); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// UndeleteJob brings back the job last deleted under a name, paused, with its timers and history.
func (c *Client) UndeleteJob(ctx context.Context, name string) (StoredJob, error) {
	call := route(http.MethodPost, "jobs", name, "undelete")
	call.refusesRepeat = true
	return send[StoredJob](ctx, c, call)
}

// Pause keeps a job from firing.
func (c *Client) Pause(ctx context.Context, job string) (StoredJob, error) {
	return send[StoredJob](ctx, c, route(http.MethodPost, "jobs", job, "pause"))
}

// Resume lets a paused job fire again.
func (c *Client) Resume(ctx context.Context, job string) (StoredJob, error) {
	return send[StoredJob](ctx, c, route(http.MethodPost, "jobs", job, "resume"))
}

// Trigger runs a job now, even if it is paused. It gives the run, and does not wait for it.
func (c *Client) Trigger(ctx context.Context, job string, trigger Trigger) (Run, error) {
	call := route(http.MethodPost, "jobs", job, "trigger")
	call.value, call.header = trigger, idempotent(cmp.Or(trigger.IdempotencyKey, rand.Text()))
	return send[Run](ctx, c, call)
}

func idempotent(key string) http.Header { return http.Header{"Idempotency-Key": {key}} }

// Run gives one run, with its shards and attempts.
func (c *Client) Run(ctx context.Context, id string) (Run, error) {
	return send[Run](ctx, c, route(http.MethodGet, "runs", id))
}

// Runs gives a job's runs, newest first. An error ends the list.
func (c *Client) Runs(ctx context.Context, job string) iter.Seq2[Run, error] {
	return list[Run](ctx, c, nil, "jobs", job, "runs")
}

// Results gives what each shard of a run gave.
func (c *Client) Results(ctx context.Context, run string) (Results, error) {
	return send[Results](ctx, c, route(http.MethodGet, "runs", run, "results"))
}

// CancelRun stops a run's attempts and retries.
func (c *Client) CancelRun(ctx context.Context, id string) (Run, error) {
	return send[Run](ctx, c, route(http.MethodPost, "runs", id, "cancel"))
}
