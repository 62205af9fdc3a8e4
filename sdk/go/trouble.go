package quorate

import (
	"log/slog"
	"time"
)

// Trouble shorter than this is an election or a restart, and is not worth a line in the log.
const quietTrouble = 3 * time.Second

// trouble logs a stretch of failures of one kind of call: once as it lasts, and once as it ends.
type trouble struct {
	call   string
	since  time.Time
	logged bool
}

// failed logs at once if the token or the request is wrong, since waiting will not mend that.
func (t *trouble) failed(log *slog.Logger, err error, wrong bool) {
	if t.since.IsZero() {
		t.since = time.Now()
	}
	if !t.logged && (wrong || time.Since(t.since) >= quietTrouble) {
		t.logged = true
		log.Warn("the worker can take no work, and keeps trying", "call", t.call, "cause", err)
	}
}

func (t *trouble) answered(log *slog.Logger) {
	if t.logged {
		log.Info("the worker is in touch with the leader", "call", t.call)
	}
	t.since, t.logged = time.Time{}, false
}
