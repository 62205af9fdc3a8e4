package quorate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"quorate/internal/wire"
)

const (
	connectTime = 5 * time.Second
	// A node closes a connection that has been idle for 30 seconds.
	idleTime        = 20 * time.Second
	idleConnections = 64
	// A stated length is trusted up to this much when room is made for an answer.
	presizedBytes = 16 << 20
)

var errSilent = errors.New("it did not answer in time")

// nodes makes HTTP calls to the node in use, and moves on when that fails. It is safe for
// concurrent use. It speaks HTTP/1.1, so each call in flight has a connection of its own.
type nodes struct {
	servers       []string
	authorization string
	namespace     string
	transport     *http.Transport
	// It rises by one at each change of node, and picks the one in use.
	moves atomic.Uint64
}

type request struct {
	method string
	// The segments after /v1, not yet escaped.
	path   []string
	query  url.Values
	header http.Header
	body   []byte
	// How long one try may take, connecting included.
	limit time.Duration
	// If set, the answer's body gets this long from when its headers came.
	bodyLimit time.Duration
}

func newNodes(config Config) (*nodes, error) {
	servers, err := config.servers()
	if err != nil {
		return nil, err
	}
	token, err := config.token()
	if err != nil {
		return nil, err
	}
	trust, err := config.trust()
	if err != nil {
		return nil, err
	}
	n := &nodes{
		servers:       servers,
		authorization: "Bearer " + token,
		namespace:     config.namespace(),
		transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: connectTime}).DialContext,
			TLSClientConfig:     trust,
			TLSHandshakeTimeout: connectTime,
			IdleConnTimeout:     idleTime,
			MaxIdleConnsPerHost: idleConnections,
			DisableCompression:  true,
		},
	}
	n.moves.Store(rand.Uint64N(uint64(len(servers))))
	return n, nil
}

// try makes one call, and decodes its answer into answer unless that is nil. After an
// [UnavailableError] the next call goes to the next node.
func (n *nodes) try(ctx context.Context, r request, answer any) error {
	target, err := n.target(r)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return &UnavailableError{Err: err}
	}
	moves := n.moves.Load()
	server := n.servers[moves%uint64(len(n.servers))]
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	status, body, err := n.exchange(httptrace.WithClientTrace(ctx, trace), server+target, r)
	inDoubt := connected.Load()
	if err == nil {
		if err = decodeAnswer(status, body, answer); err == nil {
			return nil
		}
	}
	if refused := refusal(err); refused != nil {
		if status < 500 && status != http.StatusRequestTimeout {
			return refused
		}
		err, inDoubt = errors.New(refused.Detail), !changedNothing(refused.Code)
	}
	// A cancel says nothing of the node. A deadline does, or callers with short ones would never leave
	// a node that is silent. Another call may have moved on already, to a node that answers.
	if !errors.Is(ctx.Err(), context.Canceled) && n.moves.CompareAndSwap(moves, moves+1) {
		n.transport.CloseIdleConnections()
	}
	return &UnavailableError{InDoubt: inDoubt && r.method != http.MethodGet, Err: fmt.Errorf("%s: %w", server, err)}
}

func changedNothing(code string) bool {
	return code == "no_quorum" || code == "busy" || code == "disk_full" || code == "timeout"
}

func (n *nodes) target(r request) (string, error) {
	target := "/v1"
	for _, segment := range r.path {
		// A proxy would take such a segment for a step to another route.
		if strings.Trim(segment, ".") == "" {
			return "", fmt.Errorf("quorate: %q cannot be a name or a key", segment)
		}
		target += "/" + url.PathEscape(segment)
	}
	query := url.Values{}
	if n.namespace != "" {
		query.Set("namespace", n.namespace)
	}
	maps.Copy(query, r.query)
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	return target, nil
}

func (n *nodes) exchange(ctx context.Context, address string, r request) (int, []byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(r.limit, func() { cancel(errSilent) })
	defer timer.Stop()

	call, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return 0, nil, err
	}
	maps.Copy(call.Header, r.header)
	call.Header.Set("Authorization", n.authorization)
	call.Header.Set("Content-Type", "application/json")
	// The transport is called directly so that no redirect takes the token elsewhere.
	response, err := n.transport.RoundTrip(call)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if r.bodyLimit > 0 {
		timer.Reset(r.bodyLimit)
	}
	var body bytes.Buffer
	body.Grow(int(min(max(response.ContentLength, 0), presizedBytes)) + bytes.MinRead)
	_, err = body.ReadFrom(response.Body)
	return response.StatusCode, body.Bytes(), err
}

func decodeAnswer(status int, body []byte, answer any) error {
	switch checked, ofWorker := answer.(wire.Answer); {
	case status >= 300:
		var problem struct {
			RefusedError
			Index *int `json:"index"`
		}
		if json.Unmarshal(body, &problem) == nil && problem.Code != "" {
			problem.Status, problem.index = status, problem.Index
			return &problem.RefusedError
		}
	case ofWorker:
		if status == http.StatusOK && checked.Decode(body) {
			return nil
		}
	case answer == nil:
		if status == http.StatusNoContent {
			return nil
		}
	default:
		if json.Unmarshal(body, answer) == nil {
			return nil
		}
	}
	return fmt.Errorf("it answered %d, and not as Quorate does; check the address", status)
}

// encode leaves <, > and & as they are, since escaping them would count against limits on size.
func encode(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("quorate: %w", err)
	}
	return text.Bytes()[:text.Len()-len("\n")], nil
}

// sleep reports whether the context is still live after the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	if pause > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return ctx.Err() == nil
}
