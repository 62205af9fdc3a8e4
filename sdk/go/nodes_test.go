package quorate

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"quorate/internal/testnode"
)

func mock(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answering(t *testing.T, status int, body string) string {
	return mock(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		io.WriteString(w, body)
	})
}

// clientOf starts with the first server.
func clientOf(t *testing.T, token string, servers ...string) *Client {
	client := newClient(t, Config{Servers: servers, Token: token})
	client.nodes.moves.Store(0)
	return client
}

func inDoubt(t *testing.T, err error) bool {
	t.Helper()
	var unavailable *UnavailableError
	if !errors.As(err, &unavailable) || !errors.Is(err, ErrUnavailable) {
		t.Fatalf("the error is %v", err)
	}
	return unavailable.InDoubt
}

func TestACallMovesOnUntilANodeAnswers(t *testing.T) {
	c := startCluster(t)
	var followed atomic.Bool
	elsewhere := mock(t, func(http.ResponseWriter, *http.Request) { followed.Store(true) })
	redirecting := mock(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)
	client := clientOf(t, c.config.Token, answering(t, 503, `{"code": "no_quorum", "detail": "no leader"}`),
		answering(t, 404, "<html>"), answering(t, 200, "<html>"), redirecting, c.config.Servers[0])
	must(client.PutJob(t.Context(), handlerJob("a")))
	must(client.Job(t.Context(), "a"))
	equal(t, []any{client.nodes.moves.Load(), followed.Load()}, []any{uint64(4), false})
}

func TestALostAnswerChangesNothingTwice(t *testing.T) {
	c, ctx := startCluster(t), t.Context()
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(c.config.Servers[0])))
	losing := mock(t, func(_ http.ResponseWriter, r *http.Request) {
		proxy.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
	client := func() *Client { return clientOf(t, c.config.Token, losing, c.config.Servers[0]) }
	err := errorOf(client().CreateJob(ctx, handlerJob("a")))
	equal(t, []bool{inDoubt(t, err), errors.Is(err, ErrNameTaken)}, []bool{true, false})
	must(client().Trigger(ctx, "a", Trigger{}))
	equal(t, len(collect(c.Runs(ctx, "a"))), 1)
}

func TestAFailureSaysWhetherTheChangeMayHaveBeenMade(t *testing.T) {
	for code, want := range map[string]bool{"no_quorum": false, "busy": false, "outcome_unknown": true} {
		client := clientOf(t, "token", answering(t, 503, fmt.Sprintf(`{"code": %q, "detail": "d"}`, code)))
		client.patience = 1
		equal(t, inDoubt(t, errorOf(client.Pause(t.Context(), "a"))), want)
		equal(t, inDoubt(t, errorOf(client.Job(t.Context(), "a"))), false)
	}
}

func TestACallEndsWithItsContextAndStaysWithItsNode(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	client := clientOf(t, "token", mock(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	err := errorOf(client.Pause(ctx, "a"))
	equal(t, []any{inDoubt(t, err), errors.Is(err, context.Canceled), client.nodes.moves.Load()}, []any{true, true, uint64(0)})
}

func TestCallsWithShortDeadlinesLeaveASilentNode(t *testing.T) {
	silent := mock(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	client := clientOf(t, "token", silent, answering(t, 204, ""))
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	// The second call is over before it begins, so it says nothing of the second node.
	for range 2 {
		equal(t, errors.Is(client.DeleteJob(ctx, "a"), context.DeadlineExceeded), true)
		equal(t, client.nodes.moves.Load(), 1)
	}
}

func TestHTTPSTrustsTheNamedCA(t *testing.T) {
	t.Parallel()
	// The standard library's certificate for tests covers loopback, and is its own CA.
	source := httptest.NewTLSServer(nil)
	source.Close()
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		equal(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600), nil)
		return file
	}
	certificate := write("CERTIFICATE", source.Certificate().Raw)
	key := write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)))
	node := testnode.Start(t, fmt.Sprintf("tls_cert = %q\ntls_key = %q", certificate, key))

	config := Config{Servers: []string{"https://" + node.Address}, Token: node.Admin}
	wary := must(NewClient(ClientOptions{Config: config, Patience: time.Nanosecond}))
	err := errorOf(wary.PutJob(t.Context(), handlerJob("a")))
	equal(t, []bool{inDoubt(t, err), errors.As(err, &x509.UnknownAuthorityError{})}, []bool{false, true})
	config.CAFile = certificate
	must(newClient(t, config).PutJob(t.Context(), handlerJob("a")))
}

func TestAWrongConfigIsRefusedAtOnce(t *testing.T) {
	servers := []string{"http://127.0.0.1:1"}
	for want, config := range map[string]Config{
		"set QUORATE_SERVER":   {Token: "t"},
		"set QUORATE_TOKEN":    {Servers: servers},
		"is not a URL":         {Servers: []string{"127.0.0.1:1"}, Token: "t"},
		"that no token has":    {Servers: servers, Token: "a\nb"},
		"cannot read the CA":   {Servers: servers, Token: "t", CAFile: "missing.pem"},
		"holds no certificate": {Servers: servers, Token: "t", CAFile: "go.mod"},
	} {
		if _, err := NewClient(ClientOptions{Config: config}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
