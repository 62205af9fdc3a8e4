package quorate

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
)

// SetTimer sets or moves a timer. The same key and time again changes nothing, even once it has fired.
func (c *Client) SetTimer(ctx context.Context, job string, timer Timer) (StoredTimer, error) {
	call := route(http.MethodPut, "jobs", job, "timers", timer.Key)
	call.value = timer
	return send[StoredTimer](ctx, c, call)
}

// Timer gives one timer.
func (c *Client) Timer(ctx context.Context, job, key string) (StoredTimer, error) {
	return send[StoredTimer](ctx, c, route(http.MethodGet, "jobs", job, "timers", key))
}

// Timers gives the timers whose keys start with prefix, by key. An error ends the list.
func (c *Client) Timers(ctx context.Context, job, prefix string) iter.Seq2[StoredTimer, error] {
	return list[StoredTimer](ctx, c, optional("prefix", prefix), "jobs", job, "timers")
}

// CancelTimer gives the timer, whose State says whether it had fired. For an unknown key, the error
// matches [ErrNotFound].
func (c *Client) CancelTimer(ctx context.Context, job, key string) (StoredTimer, error) {
	return send[StoredTimer](ctx, c, route(http.MethodDelete, "jobs", job, "timers", key))
}

// CancelTimerVersion cancels a timer unless it has a higher version. It remembers even an unknown
// key as cancelled, so a SetTimer that it overtook changes nothing.
func (c *Client) CancelTimerVersion(ctx context.Context, job, key string, version uint64) (StoredTimer, error) {
	call := route(http.MethodDelete, "jobs", job, "timers", key)
	call.query = url.Values{"version": {strconv.FormatUint(version, 10)}}
	return send[StoredTimer](ctx, c, call)
}

// CancelTimers cancels the pending timers whose keys start with prefix, which cannot be empty. It
// gives how many there were, which leaves out any that a try with no answer had cancelled.
func (c *Client) CancelTimers(ctx context.Context, job, prefix string) (int, error) {
	call := route(http.MethodDelete, "jobs", job, "timers")
	call.query = url.Values{"prefix": {prefix}}
	answer, err := send[count](ctx, c, call)
	return answer.Count, err
}

type count struct {
	Count int `json:"count"`
}
