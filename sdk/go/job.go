package quorate

import (
	"time"
)

// Job is a job's definition, with the fields of docs/reference/jobs.md. A field that is left at its zero
// value gets the cluster's default. Times and durations are kept to the millisecond.
type Job struct {
	Name string `json:"name,omitzero"`
	// Namespace is that of the Config by default.
	Namespace   string     `json:"namespace,omitzero"`
	Description string     `json:"description,omitzero"`
	Handler     JobHandler `json:"handler,omitzero"`

	// A job has at most one trigger: Cron, Every, Delay, At or After. With none, it runs by hand or
	// by timers.
	Cron  string        `json:"cron,omitzero"`
	Every time.Duration `json:"every,omitzero"`
	// Delay is counted from the end of the last run.
	Delay time.Duration `json:"delay,omitzero"`
	At    time.Time     `json:"at,omitzero"`
	// After names the job's parents, and When says how they must have ended.
	After []string `json:"after,omitzero"`
	When  When     `json:"when,omitzero"`

	// Timezone is an IANA name or an offset. The default is the cluster's, and not this host's.
	Timezone string        `json:"timezone,omitzero"`
	Dialect  Dialect       `json:"dialect,omitzero"`
	Start    time.Time     `json:"start,omitzero"`
	End      time.Time     `json:"end,omitzero"`
	Calendar string        `json:"calendar,omitzero"`
	Jitter   time.Duration `json:"jitter,omitzero"`

	Shards Shards `json:"shards,omitzero"`
	// ShardsFrom names a parent whose result is an array of strings, one for each shard.
	ShardsFrom string            `json:"shards_from,omitzero"`
	Placement  Placement         `json:"placement,omitzero"`
	Selector   map[string]string `json:"selector,omitzero"`
	PerWorker  int               `json:"per_worker,omitzero"`
	Pool       string            `json:"pool,omitzero"`

	Overlap Overlap `json:"overlap,omitzero"`
	// Grace is how late a due time still starts, and Missed says what becomes of older ones.
	Grace  time.Duration `json:"grace,omitzero"`
	Missed Missed        `json:"missed,omitzero"`

	Retries int           `json:"retries,omitzero"`
	Backoff time.Duration `json:"backoff,omitzero"`
	Timeout time.Duration `json:"timeout,omitzero"`
	// With Failover, an attempt starts again elsewhere once its worker has been silent for Lease.
	Failover bool          `json:"failover,omitzero"`
	Lease    time.Duration `json:"lease,omitzero"`

	// Concurrency and Rate limit the runs of the job's timers.
	Concurrency int `json:"concurrency,omitzero"`
	Rate        int `json:"rate,omitzero"`

	Metrics bool `json:"metrics,omitzero"`
	// StartPaused creates the job paused, and leaves one that exists as it is.
	StartPaused bool `json:"start_paused,omitzero"`

	// Extra holds any other field as the API spells it, such as "notify", "http" or "shell". It can
	// also state a zero, such as "grace": "0s". A field above that is set wins over it. In a job
	// that was read, each value is a json.RawMessage, so writing the job back loses nothing.
	Extra map[string]any `json:"-"`
}

// JobHandler names the handler that serves a job.
type JobHandler struct {
	Group string `json:"group"`
	// Name is the job's own by default.
	Name string `json:"name,omitzero"`
	// Param reaches the handler as [Attempt.Param].
	Param string `json:"param,omitzero"`
	// Stopped keeps `quorate resume --group` from resuming the job.
	Stopped bool `json:"stopped,omitzero"`
}

// Shards splits each run of a job. Set one of the fields.
type Shards struct {
	Count int
	// Params has one parameter for each shard.
	Params []string
}

// When says how a job's parents must have ended for it to run.
type When string

const (
	WhenSucceeded When = "succeeded"
	WhenFailed    When = "failed"
	WhenFinished  When = "finished"
)

// Dialect says how a cron expression is read.
type Dialect string

const (
	DialectUnix   Dialect = "unix"
	DialectQuartz Dialect = "quartz"
	DialectSpring Dialect = "spring"
)

// Placement says which worker a shard goes to.
type Placement string

const (
	PlacementSpread    Placement = "spread"
	PlacementOldest    Placement = "oldest"
	PlacementEvery     Placement = "every"
	PlacementHash      Placement = "hash"
	PlacementLeastBusy Placement = "least-busy"
)

// Overlap says what becomes of a shard that is due while its last run is still going.
type Overlap string

const (
	OverlapQueue   Overlap = "queue"
	OverlapLatest  Overlap = "latest"
	OverlapSkip    Overlap = "skip"
	OverlapReplace Overlap = "replace"
	OverlapAllow   Overlap = "allow"
)

// Missed says which due times still run once they are older than the job's Grace.
type Missed string

const (
	MissedLatest Missed = "latest"
	MissedAll    Missed = "all"
	MissedSkip   Missed = "skip"
)

// StoredJob is a job as the cluster has it.
type StoredJob struct {
	Job
	JobState
}

// JobState is what the cluster adds to a job's definition.
type JobState struct {
	// Revision rises with each edit.
	Revision int64 `json:"revision"`
	// NextAt is the next due time, or zero if there is none.
	NextAt time.Time `json:"next_at,omitzero"`
	Paused bool      `json:"paused"`
	Status JobStatus `json:"status"`
}

// JobStatus is how a job stands now.
type JobStatus struct {
	CreatedAt time.Time `json:"created_at"`
	PausedAt  time.Time `json:"paused_at,omitzero"`
	PausedBy  string    `json:"paused_by,omitzero"`
	// Running counts runs that have started, and Waiting those that are due and have not.
	Running       int64 `json:"running"`
	Waiting       int64 `json:"waiting"`
	PendingTimers int64 `json:"pending_timers"`
	// Broken is set if the leader cannot evaluate the schedule, so nothing fires.
	Broken bool `json:"broken"`
	// LastRun is nil if the job has not run.
	LastRun *LastRun `json:"last_run,omitzero"`
	// Warnings say what may keep the job from running. Lists leave them out.
	Warnings []string `json:"warnings,omitzero"`
}

// LastRun is a job's latest run in brief.
type LastRun struct {
	ID          string    `json:"id"`
	State       RunState  `json:"state"`
	Reason      string    `json:"reason,omitzero"`
	ScheduledAt time.Time `json:"scheduled_at"`
	FinishedAt  time.Time `json:"finished_at,omitzero"`
}
