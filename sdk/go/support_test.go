package quorate

import (
	"context"
	"iter"
	"log/slog"
	"os"
	"reflect"
	"sync"
	"testing"

	"quorate/internal/testnode"
)

func TestMain(m *testing.M) {
	// A developer's own cluster must never be what a test reaches.
	for _, name := range []string{"QUORATE_SERVER", "QUORATE_TOKEN", "QUORATE_NAMESPACE", "QUORATE_CA"} {
		os.Unsetenv(name)
	}
	m.Run()
}

// must panics on an error, which fails the test with its line.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func collect[T any](items iter.Seq2[T, error]) (all []T) {
	for item, err := range items {
		all = append(all, must(item, err))
	}
	return all
}

// cluster is a real node, and a client that has an `app` token.
type cluster struct {
	*Client
	node   *testnode.Node
	config Config
}

func startCluster(t *testing.T) cluster {
	t.Parallel()
	node := testnode.Start(t)
	config := Config{Servers: []string{"http://" + node.Address}, Token: node.Run(t, "token", "create", "tests", "--role", "app")}
	return cluster{newClient(t, config), node, config}
}

func newClient(t testing.TB, config Config) *Client {
	client := must(NewClient(ClientOptions{Config: config, Patience: testnode.Patience}))
	t.Cleanup(client.Close)
	return client
}

func (c cluster) finished(t *testing.T, id string) (run Run) {
	t.Helper()
	testnode.Eventually(t, "the run finishes", func() bool {
		run = must(c.Run(t.Context(), id))
		return run.State.Finished()
	})
	return run
}

func handlerJob(name string) Job { return Job{Name: name, Handler: JobHandler{Group: "tests"}} }

func newWorker(options WorkerOptions) *Worker {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	return must(NewWorker("tests", options))
}

type contextKey struct{}

// serve runs a worker until the test ends, or until what it returns is called.
func serve(t testing.TB, worker *Worker) (stop func() error) {
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), contextKey{}, "from Run"))
	done := make(chan error, 1)
	go func() { done <- worker.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { stop() })
	return stop
}
