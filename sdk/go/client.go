package quorate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"time"
)

const (
	defaultPatience = 15 * time.Second
	// A node that is alive answers within five seconds, if only to say that it has no quorum.
	answerTime = 8 * time.Second
	// A call gets a second more for this much of its body.
	bytesPerSecond = 256 << 10
)

// ClientOptions may be left empty.
type ClientOptions struct {
	Config
	// Patience is how long a call goes on to further nodes, unless its context ends first. The
	// default is 15 seconds.
	Patience time.Duration
}

// Client manages jobs, runs and timers, through any node. It is safe for concurrent use.
//
// A call that the cluster turns down gives a [RefusedError]. One that no node answers gives an
// [UnavailableError]. The client's own retries never make a change twice.
type Client struct {
	nodes    *nodes
	patience time.Duration
}

// NewClient checks the options. It does not contact the cluster.
func NewClient(options ClientOptions) (*Client, error) {
	nodes, err := newNodes(options.Config)
	if err != nil {
		return nil, err
	}
	return &Client{nodes: nodes, patience: cmp.Or(options.Patience, defaultPatience)}, nil
}

// Close closes the client's idle connections.
func (c *Client) Close() { c.nodes.transport.CloseIdleConnections() }

// call is a request of the client's, which may take several tries.
type call struct {
	request
	// It becomes the body, unless it is nil.
	value any
	// The cluster refuses a repeat of this call, so a refusal may follow from an earlier try.
	refusesRepeat bool
}

func route(method string, path ...string) call {
	return call{request: request{method: method, path: path}}
}

// send makes a call, and gives its answer.
func send[T any](ctx context.Context, c *Client, call call) (T, error) {
	var answer, none T
	if err := c.do(ctx, call, &answer); err != nil {
		return none, err
	}
	return answer, nil
}

func (c *Client) do(ctx context.Context, call call, answer any) (err error) {
	if call.value != nil {
		if call.body, err = encode(call.value); err != nil {
			return err
		}
	}
	extra := time.Duration(len(call.body)/bytesPerSecond) * time.Second
	call.limit = answerTime + extra
	started, inDoubt := time.Now(), false
	for {
		err := c.nodes.try(ctx, call.request, answer)
		var unavailable *UnavailableError
		if !errors.As(err, &unavailable) {
			if refused := refusal(err); refused != nil && inDoubt && call.refusesRepeat {
				return &UnavailableError{InDoubt: true, Err: fmt.Errorf("a repeat was refused: %s", refused.Detail)}
			}
			return err
		}
		inDoubt = inDoubt || unavailable.InDoubt
		if time.Since(started)-extra >= c.patience || !sleep(ctx, longestPause) {
			if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
				unavailable.Err = fmt.Errorf("%w (%w)", unavailable.Err, ctx.Err())
			}
			unavailable.InDoubt = inDoubt
			return unavailable
		}
	}
}

type page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
}

// list fetches pages as they are needed. A page may be short, or even empty, and not be the last.
func list[T any](ctx context.Context, c *Client, query url.Values, path ...string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		call := route(http.MethodGet, path...)
		call.query = url.Values{}
		maps.Copy(call.query, query)
		for {
			page, err := send[page[T]](ctx, c, call)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			call.query.Set("cursor", page.Next)
		}
	}
}

// optional is a query with one parameter, or none if its value is empty.
func optional(name, value string) url.Values {
	if value == "" {
		return nil
	}
	return url.Values{name: {value}}
}
