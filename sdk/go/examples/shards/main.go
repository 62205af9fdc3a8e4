// Shards shares a job's three shards among several processes. Start it three times; stop one, and
// add one.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"quorate"
)

func main() {
	worker, err := quorate.NewWorker("regions", quorate.WorkerOptions{})
	if err != nil {
		log.Fatal(err)
	}
	worker.Declare(quorate.Job{
		Name:    "tally",
		Cron:    "0/2 * * * * ?",
		Shards:  quorate.Shards{Params: []string{"Beijing", "Shanghai", "Guangzhou"}},
		Overlap: quorate.OverlapSkip,
	}, tally)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process, but not at once: a parent such as timeout delivers one twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	if err := worker.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

func tally(ctx context.Context, attempt *quorate.Attempt) error {
	fmt.Printf("%s %s on %s\n", attempt.Due().Format(time.TimeOnly), attempt.ShardParam, attempt.Worker)
	if attempt.ShardParam != "Guangzhou" {
		return nil
	}
	select {
	case <-time.After(3 * time.Second):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
