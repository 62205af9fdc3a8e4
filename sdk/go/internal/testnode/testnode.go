// Package testnode runs a real node on loopback for tests.
package testnode

import (
	"cmp"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience is long enough for a busy machine. A test that passes never waits it out.
const Patience = time.Minute

// Node is a cluster of one.
type Node struct {
	// Address is the API's host and port.
	Address string
	// Admin is a token of that role.
	Admin string
	file  string
}

// Root is the folder of the module.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Start runs QUORATE_BIN, or else the debug build, until the test ends. Each setting is a line of
// the node file.
func Start(t testing.TB, settings ...string) *Node {
	t.Helper()
	folder := t.TempDir()
	n := &Node{Address: reserve(t), file: filepath.Join(folder, "node.toml")}
	text := fmt.Sprintf(`name = "n1"
data_dir = "data"
api = %q
raft = %[2]q
peers = [%[2]q]
secret_file = "secret"
timezone = "UTC"
%s`, n.Address, reserve(t), strings.Join(settings, "\n"))
	must(t, os.WriteFile(n.file, []byte(text), 0o600))
	must(t, os.WriteFile(filepath.Join(folder, "secret"), []byte(rand.Text()+rand.Text()+rand.Text()), 0o600))

	var log strings.Builder
	node := n.command("node", "--tethered")
	node.Stderr = &log
	// A tethered node exits when its input closes, so it does not outlive a test that crashes.
	_, err := node.StdinPipe()
	must(t, err)
	if err := node.Start(); err != nil {
		t.Fatalf("%v; run `cargo build`, or set QUORATE_BIN", err)
	}
	t.Cleanup(func() {
		node.Process.Kill()
		node.Wait()
		if t.Failed() {
			t.Logf("the node's log:\n%s", &log)
		}
	})
	Eventually(t, "the node listens", func() bool {
		connection, err := net.Dial("tcp", n.Address)
		return err == nil && connection.Close() == nil
	})
	n.Admin = n.Run(t, "token")
	return n
}

// Run runs a command of the command line as the admin, and gives what it printed.
func (n *Node) Run(t testing.TB, arguments ...string) string {
	t.Helper()
	var complaint strings.Builder
	command := n.command(arguments...)
	command.Stderr = &complaint
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("quorate %s: %v: %s", strings.Join(arguments, " "), err, &complaint)
	}
	return strings.TrimSpace(string(printed))
}

func (n *Node) command(arguments ...string) *exec.Cmd {
	binary := cmp.Or(os.Getenv("QUORATE_BIN"), filepath.Join(Root(), "..", "..", "target", "debug", "quorate"))
	command := exec.Command(binary, slices.Concat(arguments, []string{"--config", n.file})...)
	command.Env = Environment()
	return command
}

// Environment is this process's own without its Quorate settings, and with the given variables.
func Environment(variables ...string) []string {
	kept := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "QUORATE_") })
	return append(kept, variables...)
}

// reserve picks a port below the ephemeral ones. As in the project's other tests, holding the UDP
// port of the same number keeps them off it.
func reserve(t testing.TB) string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 25_000+mathrand.IntN(1000))
		lock, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			t.Cleanup(func() { lock.Close() })
			return address
		}
		lock.Close()
	}
}

// Eventually waits until the condition holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for: %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
