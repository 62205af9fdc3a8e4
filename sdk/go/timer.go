package quorate

import (
	"time"
)

// Timer is a keyed due time of a job, as docs/guides/timers.md describes. Setting a key again moves it.
type Timer struct {
	Key string `json:"key"`
	// Set At, or else Cron for a timer that recurs until it is cancelled or expires.
	At   time.Time `json:"at,omitzero"`
	Cron string    `json:"cron,omitzero"`
	// Timezone and Dialect are for Cron. The default zone is the job's.
	Timezone string  `json:"timezone,omitzero"`
	Dialect  Dialect `json:"dialect,omitzero"`
	Payload  string  `json:"payload,omitzero"`
	// Expires is when it is too late to start.
	Expires time.Time `json:"expires,omitzero"`
	// Setting a timer with a lower Version than it has changes nothing. Nil is no version, and is
	// never outdated. Version 0 is lower than any other, and otherwise counts as none, so it reads
	// back as nil.
	Version *uint64 `json:"version,omitzero"`
}

// StoredTimer is a timer as the cluster has it. If it recurs, At is its next due time.
type StoredTimer struct {
	Timer
	State TimerState `json:"state"`
	// Run is the id of the run that it made.
	Run string `json:"run,omitzero"`
}

// TimerState says whether a timer will still run.
type TimerState string

const (
	TimerPending   TimerState = "pending"
	TimerFired     TimerState = "fired"
	TimerCancelled TimerState = "cancelled"
	TimerExpired   TimerState = "expired"
)
