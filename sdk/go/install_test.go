//go:build unix

package quorate

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"quorate/internal/testnode"
)

// install builds the example in a project outside the checkout, by the README's commands.
func install(t *testing.T) (program string) {
	project := t.TempDir()
	equal(t, os.WriteFile(filepath.Join(project, "main.go"), must(os.ReadFile("examples/shards/main.go")), 0o600), nil)
	for _, arguments := range [][]string{
		{"mod", "init", "regions"},
		{"mod", "edit", "-replace", "quorate=" + must(os.Getwd())},
		{"mod", "tidy"},
		{"build"},
	} {
		command := exec.Command("go", arguments...)
		// With no proxy, this also shows that the module needs nothing from the network.
		command.Dir, command.Env = project, testnode.Environment("GOPROXY=off", "GOWORK=off")
		if printed, err := command.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", strings.Join(arguments, " "), err, printed)
		}
	}
	return filepath.Join(project, "regions")
}

func TestTheInstalledExampleMovesShardsAndDoublesNone(t *testing.T) {
	c, program := startCluster(t), install(t)
	log := must(os.OpenFile(filepath.Join(t.TempDir(), "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer log.Close()
	printed := func() string { return string(must(os.ReadFile(log.Name()))) }
	start := func() *exec.Cmd {
		process := exec.CommandContext(t.Context(), program)
		process.Env = testnode.Environment("QUORATE_SERVER="+c.config.Servers[0], "QUORATE_TOKEN="+c.config.Token)
		process.Stdout, process.Stderr = log, os.Stderr
		must(0, process.Start())
		t.Cleanup(func() { process.Wait() })
		return process
	}
	awaitWork := func(processes ...*exec.Cmd) {
		for _, process := range processes {
			mark := fmt.Sprintf("-%d-", process.Process.Pid)
			testnode.Eventually(t, "each has a shard", func() bool { return strings.Contains(printed(), mark) })
		}
	}
	stop := func(processes ...*exec.Cmd) {
		for _, process := range processes {
			equal(t, process.Process.Signal(syscall.SIGTERM), nil)
			equal(t, process.Wait(), nil)
		}
	}

	first, second, third := start(), start(), start()
	awaitWork(first, second, third)
	stop(first)
	fourth := start()
	awaitWork(fourth)
	must(c.Pause(t.Context(), "tally"))
	var want []string
	for _, listed := range collect(c.Runs(t.Context(), "tally")) {
		run := c.finished(t, listed.ID)
		for _, shard := range run.Shards {
			if shard.State == RunSucceeded {
				want = append(want, fmt.Sprintf("%s %s on %s\n", run.ScheduledAt.Format(time.TimeOnly), shard.Param, shard.Worker))
			} else if shard.State != RunSkipped || (shard.Reason != "overlap" && shard.Reason != "paused") {
				t.Errorf("a shard ended as %+v", shard)
			}
		}
	}
	stop(second, third, fourth)
	equal(t, slices.Sorted(strings.Lines(printed())), slices.Sorted(slices.Values(want)))
}

func TestTheExampleDrainsThoughItsSignalArrivesTwice(t *testing.T) {
	c, process := startCluster(t), exec.CommandContext(t.Context(), install(t))
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	process.Env = testnode.Environment("QUORATE_SERVER="+c.config.Servers[0], "QUORATE_TOKEN="+c.config.Token)
	process.Stdout, process.Stderr = log, os.Stderr
	must(0, process.Start())
	testnode.Eventually(t, "the slow shard runs", func() bool {
		return strings.Contains(string(must(os.ReadFile(log.Name()))), "Guangzhou")
	})
	for range 2 {
		equal(t, process.Process.Signal(syscall.SIGTERM), nil)
		time.Sleep(50 * time.Millisecond)
	}
	equal(t, process.Wait(), nil)
}
