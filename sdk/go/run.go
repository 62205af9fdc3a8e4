package quorate

import (
	"encoding/json"
	"fmt"
	"time"
)

// RunState is the state of a run, a shard or an attempt.
type RunState string

const (
	RunPending   RunState = "pending"
	RunRunning   RunState = "running"
	RunSucceeded RunState = "succeeded"
	RunFailed    RunState = "failed"
	RunLost      RunState = "lost"
	RunCancelled RunState = "cancelled"
	RunSkipped   RunState = "skipped"
)

// Finished reports whether the state is one that a run ends in.
func (s RunState) Finished() bool {
	return s == RunSucceeded || s == RunFailed || s == RunLost || s == RunCancelled || s == RunSkipped
}

// Run is what became of one due time of a job. A time that has not come is zero.
type Run struct {
	ID        string   `json:"id"`
	Namespace string   `json:"namespace"`
	Job       string   `json:"job"`
	State     RunState `json:"state"`
	// Reason says why it did not succeed, such as "timeout" or "overlap".
	Reason string `json:"reason,omitzero"`
	// Error says why a parent's result gave it no shards.
	Error string `json:"error,omitzero"`
	// Cause is "schedule", "after", "manual", "timer" or "backfill".
	Cause string `json:"cause"`
	// Revision is that of the job's definition.
	Revision    int64     `json:"revision"`
	ScheduledAt time.Time `json:"scheduled_at"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	FinishedAt  time.Time `json:"finished_at,omitzero"`
	// A stretch of skipped due times is one Run, which has their Count and the last as Through.
	Through      time.Time `json:"through,omitzero"`
	Count        int64     `json:"count,omitzero"`
	Payload      string    `json:"payload,omitzero"`
	Timer        string    `json:"timer,omitzero"`
	TimerVersion uint64    `json:"timer_version,omitzero"`
	TriggeredBy  string    `json:"triggered_by,omitzero"`
	// Shards has at most 1,000, so find one by its Index.
	Shards []Shard `json:"shards"`
}

// Shard is one part of a run.
type Shard struct {
	Index    int             `json:"index"`
	Param    string          `json:"param,omitzero"`
	State    RunState        `json:"state"`
	Reason   string          `json:"reason,omitzero"`
	Worker   string          `json:"worker,omitzero"`
	RetryAt  time.Time       `json:"retry_at,omitzero"`
	Attempts []AttemptRecord `json:"attempts"`
}

// AttemptRecord is what history keeps of an attempt.
type AttemptRecord struct {
	Number     int       `json:"number"`
	Fence      uint64    `json:"fence"`
	Worker     string    `json:"worker"`
	State      RunState  `json:"state"`
	Reason     string    `json:"reason,omitzero"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Output is the end of the output, and OutputBytes the length of all of it.
	Output      string `json:"output,omitzero"`
	OutputBytes int64  `json:"output_bytes,omitzero"`
	ExitCode    int    `json:"exit_code,omitzero"`
	HTTPStatus  int    `json:"http_status,omitzero"`
}

// Results is what a run gave.
type Results struct {
	State RunState `json:"state"`
	// Values has the JSON of each shard's result, which is null where it gave none.
	Values []json.RawMessage `json:"results"`
}

// DecodeResults gives each shard's result as a T. A shard that gave none has T's zero value.
func DecodeResults[T any](results Results) ([]T, error) {
	// A name that is not a parent's gives the zero Results, which must not pass for a run with no shards.
	if results.State == "" {
		return nil, fmt.Errorf("quorate: these results are of no run; check the parent's name: %w", ErrNotFound)
	}
	values := make([]T, len(results.Values))
	for shard, text := range results.Values {
		if err := json.Unmarshal(text, &values[shard]); err != nil {
			return nil, fmt.Errorf("quorate: the result of shard %d: %w", shard, err)
		}
	}
	return values, nil
}

// Trigger says how to run a job by hand. It may be left empty.
type Trigger struct {
	Payload string `json:"payload,omitzero"`
	// At is the due time that the run is for. The default is now.
	At time.Time `json:"at,omitzero"`
	// Round runs every job that After joins to this one, parents first.
	Round bool `json:"round,omitzero"`
	// IdempotencyKey makes a repeat within 30 days give the first run. Without one, only the
	// client's own retries are safe.
	IdempotencyKey string `json:"-"`
}
