package quorate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"quorate/internal/wire"
)

const (
	cachedRuns = 8
	// The answer may have over 1 MiB for each parent.
	inputsBodyTime = time.Minute
)

// inputsKey has the version because a re-run of a parent may change a run's inputs.
type inputsKey struct{ run, version string }

// inputsCache fetches a run's inputs when a handler first asks, and once for all its shards.
type inputsCache struct {
	nodes *nodes

	mu sync.Mutex
	// The one that was used last is last.
	entries []*inputsEntry
}

type inputsEntry struct {
	key inputsKey
	// A lock on inputs, which a shard that is told to stop can give up waiting for.
	turn   chan struct{}
	inputs map[string]Results
}

func (c *inputsCache) get(ctx context.Context, key inputsKey) (map[string]Results, error) {
	entry := c.entry(key)
	select {
	case entry.turn <- struct{}{}:
		defer func() { <-entry.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("quorate: cannot get the inputs of run %s: %w", key.run, ctx.Err())
	}
	var err error
	if entry.inputs == nil {
		entry.inputs, err = c.fetch(ctx, key.run)
	}
	return entry.inputs, err
}

func (c *inputsCache) entry(key inputsKey) *inputsEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	var entry *inputsEntry
	if i := slices.IndexFunc(c.entries, func(e *inputsEntry) bool { return e.key == key }); i >= 0 {
		entry = c.entries[i]
		c.entries = slices.Delete(c.entries, i, i+1)
	} else {
		entry = &inputsEntry{key: key, turn: make(chan struct{}, 1)}
		if len(c.entries) == cachedRuns {
			c.entries = slices.Delete(c.entries, 0, 1)
		}
	}
	c.entries = append(c.entries, entry)
	return entry
}

func (c *inputsCache) fetch(ctx context.Context, run string) (map[string]Results, error) {
	body, err := encode(wire.InputsRequest{Run: run})
	if err != nil {
		return nil, err
	}
	r := request{method: http.MethodPost, path: []string{"worker", "inputs"}, body: body, limit: callTime, bodyLimit: inputsBodyTime}
	for {
		var inputs map[string]Results
		var unavailable *UnavailableError
		switch err := c.nodes.try(ctx, r, &inputs); {
		case err == nil:
			return inputs, nil
		case !errors.As(err, &unavailable):
			return nil, err
		case !sleep(ctx, longestPause):
			return nil, &UnavailableError{Err: fmt.Errorf("the inputs of run %s: %w (%w)", run, unavailable.Err, ctx.Err())}
		}
	}
}
