// Bench is the benchmark's worker. bench/src/handlers.rs says what it prints.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"quorate"
)

var (
	mu    sync.Mutex
	lines []byte
)

func main() {
	worker, err := quorate.NewWorker("bench", quorate.WorkerOptions{Slots: 10_000})
	if err != nil {
		log.Fatal(err)
	}
	worker.Handle("empty", note)
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			mu.Lock()
			taken := lines
			lines = make([]byte, 0, len(taken))
			mu.Unlock()
			os.Stdout.Write(taken)
		}
	}()
	log.Fatal(worker.Run(context.Background()))
}

func note(_ context.Context, attempt *quorate.Attempt) error {
	due, now := attempt.Due().UnixMilli(), time.Now().UnixMilli()
	mu.Lock()
	defer mu.Unlock()
	lines = fmt.Appendf(lines, "%s %d %d\n", attempt.Job, due, now)
	return nil
}
