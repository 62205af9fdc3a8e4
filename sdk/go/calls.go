package quorate

import (
	"context"
	"errors"
	"net/http"
	"time"

	"quorate/internal/wire"
)

// The times of the protocol's calls. Each of the loops below has one call in flight at most.
const (
	pollSlack     = 1500 * time.Millisecond
	callTime      = 5 * time.Second
	shortestPause = 10 * time.Millisecond
	longestPause  = 100 * time.Millisecond
	refusedPause  = time.Second
	uploadPause   = 250 * time.Millisecond
	declarePause  = 10 * time.Second
)

func (d *driver) pollLoop(ctx context.Context) {
	poll, trouble := d.worker.poll(d.caller), trouble{call: "poll"}
	for pause := time.Duration(0); sleep(ctx, pause); {
		d.mu.Lock()
		over, wait := d.session.Over() || d.session.Leaving(), d.session.PollWait()
		poll.Draining, poll.WaitMS = d.session.Draining(), wait.Milliseconds()
		d.mu.Unlock()
		if over {
			return
		}
		var work wire.Work
		sent := clock()
		if err := d.post(ctx, "poll", &poll, wait+pollSlack, &work); err != nil {
			pause = d.failed(ctx, err, pause, &trouble)
			continue
		}
		d.mu.Lock()
		d.session.Polled(&work, sent, clock())
		d.mu.Unlock()
		d.wakeUpdate.signal()
		select {
		case <-d.joined:
		default:
			close(d.joined)
		}
		pause = 0
		trouble.answered(d.worker.log)
	}
}

func (d *driver) updateLoop(ctx context.Context) {
	// Leaving could otherwise overtake the first poll, which would then register a worker that is gone.
	if !d.awaitJoining(ctx) {
		return
	}
	trouble := trouble{call: "update"}
	for pause := time.Duration(0); sleep(ctx, pause); {
		d.mu.Lock()
		sent := clock()
		d.session.SetBacklog(d.uploads.Backlog())
		update := d.session.Update(sent)
		d.mu.Unlock()
		if update == nil {
			select {
			case <-d.wakeUpdate:
			case <-ctx.Done():
			}
			continue
		}
		var answer wire.Grants
		if err := d.post(ctx, "update", update, callTime, &answer); err != nil {
			pause = d.failed(ctx, err, pause, &trouble)
			continue
		}
		d.mu.Lock()
		d.session.Updated(answer.Grants, sent, clock())
		d.mu.Unlock()
		d.wakeClock.signal()
		// Only Updated adds to this list, so it needs no lock here.
		for _, attempt := range d.starting {
			go attempt.run()
		}
		clear(d.starting)
		d.starting, pause = d.starting[:0], 0
		trouble.answered(d.worker.log)
	}
}

// failed takes the failure of a poll or an update, and gives the pause before the next.
func (d *driver) failed(ctx context.Context, err error, pause time.Duration, trouble *trouble) time.Duration {
	if ctx.Err() != nil {
		return 0
	}
	refused := refusal(err)
	if refused != nil && refused.Code == "replaced" {
		d.replace(refused, trouble.call == "poll")
		return 0
	}
	wrong := refused != nil && refused.Status != http.StatusConflict
	trouble.failed(d.worker.log, err, wrong)
	select {
	case <-d.joined:
	default:
		if wrong {
			d.worker.readiness.settle(err)
		}
	}
	d.worker.readiness.note(err)
	if wrong {
		return refusedPause
	}
	return min(max(2*pause, shortestPause), longestPause)
}

func (d *driver) replace(cause *RefusedError, isPoll bool) {
	d.mu.Lock()
	known, leaving := d.session.Over(), d.session.Leaving()
	// A poll that the worker's last update has overtaken is turned away like this too.
	if !known && !(leaving && isPoll) {
		d.session.Replace()
	}
	d.mu.Unlock()
	d.wakeClock.signal()
	if !known && !leaving {
		d.worker.log.Warn("the cluster has replaced the worker, which stops its attempts", "cause", cause.Detail)
	}
}

func (d *driver) uploadLoop(ctx context.Context) {
	ticker := time.NewTicker(uploadPause)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-d.wakeUpload:
		case <-ctx.Done():
			return
		}
		if d.isReplaced() {
			return
		}
		parts, full := d.uploads.Parts(d.worker.nodes.moves.Load())
		if len(parts) == 0 {
			continue
		}
		var answer wire.Uploaded
		sent := clock()
		if d.post(ctx, "output", wire.Upload{Caller: d.caller, Parts: parts}, callTime, &answer) != nil {
			answer.Next, full = nil, false
		}
		// A call seems longer than its limit if this process was frozen, which is not the node's fault.
		took := min(max(clock()-sent, uploadPause), callTime)
		if dropped := d.uploads.Answered(parts, answer.Next, took); dropped > 0 {
			d.worker.log.Warn("no node takes output, so some attempts keep only the end of theirs", "attempts", dropped)
		}
		d.wakeClock.signal()
		d.wakeUpdate.signal()
		if full {
			d.wakeUpload.signal()
		}
	}
}

func (d *driver) awaitJoining(ctx context.Context) bool {
	select {
	case <-d.joined:
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *driver) isReplaced() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.session.Replaced()
}

func (d *driver) post(ctx context.Context, route string, body any, limit time.Duration, answer wire.Answer) error {
	text, err := encode(body)
	if err != nil {
		return err
	}
	err = d.worker.nodes.try(ctx, request{method: http.MethodPost, path: []string{"worker", route}, body: text, limit: limit}, answer)
	// The worker repeats each call until it is answered, so whoever reads the error has no doubt to settle.
	if unavailable := (*UnavailableError)(nil); errors.As(err, &unavailable) {
		unavailable.InDoubt = false
	}
	return err
}
