// Conformance is the Go worker of the suite in sdk/conformance, whose README says what it must do.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"quorate"
)

var folder = os.Getenv("CONFORMANCE_DIR")

func main() {
	group := os.Getenv("CONFORMANCE_GROUP")
	worker, err := quorate.NewWorker(group, quorate.WorkerOptions{
		Name:  os.Getenv("CONFORMANCE_NAME"),
		Slots: number("CONFORMANCE_SLOTS"),
		Drain: time.Duration(number("CONFORMANCE_DRAIN_MS")) * time.Millisecond,
	})
	check(err)
	worker.Handle("act", act)
	worker.Declare(quorate.Job{Name: group, Every: time.Hour}, act)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	check(worker.Run(ctx))
}

func act(ctx context.Context, a *quorate.Attempt) error {
	note("start", a)
	switch a.Param {
	case "context":
		describe(a)
	case "fail", "flaky":
		if a.Param == "fail" || a.Number < 3 {
			return errors.New("broken on purpose")
		}
	case "wait", "stubborn":
		wait(ctx, a)
	case "chatty":
		for line := range 5000 {
			fmt.Fprintf(a, "line %d 对账\n", line)
		}
	case "flood":
		fmt.Fprint(a, strings.Repeat(strings.Repeat("x", 1023)+"\n", 4096))
	case "skip":
		a.Skip("nothing to do")
	case "local":
		due := a.Due()
		fmt.Fprintln(a, due.Format(time.DateOnly), due.Format(time.RFC3339), due.Location())
	case "give":
		return a.SetResult([]string{a.ShardParam, strconv.Itoa(a.Number)})
	case "echo":
		inputs, err := a.Inputs(ctx)
		if err != nil {
			return err
		}
		return a.SetResult(inputs)
	}
	return nil
}

func describe(a *quorate.Attempt) {
	for name, value := range map[string]any{
		"job": a.Job, "namespace": a.Namespace, "run": a.Run, "due_ms": a.Due().UnixMilli(),
		"shard": a.Shard, "shards": a.Shards, "param": a.ShardParam, "attempt": a.Number, "fence": a.Fence,
		"worker": a.Worker, "timer": a.Timer, "payload": a.Payload, "idempotency_key": a.IdempotencyKey,
	} {
		fmt.Fprintf(a, "%s=%v\n", name, value)
	}
}

func wait(ctx context.Context, a *quorate.Attempt) {
	fmt.Fprintln(a, "waiting")
	for stop := ctx.Done(); !gateIsOpen(a); {
		select {
		case <-stop:
			note("stopped", a)
			if a.Param == "wait" {
				return
			}
			stop = nil
		case <-time.After(20 * time.Millisecond):
		}
	}
	fmt.Fprintln(a, "released")
	note("end", a)
}

func gateIsOpen(a *quorate.Attempt) bool {
	_, err := os.Stat(filepath.Join(folder, a.Job+".open"))
	return err == nil
}

func note(word string, a *quorate.Attempt) {
	notes, err := os.OpenFile(filepath.Join(folder, "notes"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	check(err)
	_, err = fmt.Fprintln(notes, word, a.Job, a.Run, a.Shard, a.Number, a.Worker)
	check(errors.Join(err, notes.Close()))
}

func number(variable string) int {
	value, err := strconv.Atoi(os.Getenv(variable))
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
