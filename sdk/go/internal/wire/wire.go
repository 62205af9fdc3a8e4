// Package wire has the bodies of the worker protocol, which docs/reference/worker-protocol.md describes.
package wire

import "encoding/json"

// The protocol's limits.
const (
	// Batch is the most items in one list of an update or an upload.
	Batch = 2000
	// ReportBytes of tails and results make an update full.
	ReportBytes = 4 << 20
	TailBytes   = 2048
	ResultBytes = 1 << 20
	MaxSlots    = 100_000
)

// Ending is how an attempt ended, or why it was stopped.
type Ending string

const (
	Succeeded     Ending = "succeeded"
	Skipped       Ending = "skipped"
	Error         Ending = "error"
	BadResult     Ending = "bad_result"
	Cancelled     Ending = "cancelled"
	Timeout       Ending = "timeout"
	WorkerLost    Ending = "worker_lost"
	WorkerStopped Ending = "worker_stopped"
)

// Caller names one incarnation of a worker.
type Caller struct {
	Worker      string `json:"worker"`
	Incarnation string `json:"incarnation"`
}

type Poll struct {
	Caller
	Group    string            `json:"group"`
	Handlers []string          `json:"handlers"`
	Labels   map[string]string `json:"labels,omitempty"`
	Slots    int               `json:"slots"`
	Draining bool              `json:"draining,omitempty"`
	WaitMS   int64             `json:"wait_ms"`
	// OneNamespace keeps a token for the whole cluster from bringing other namespaces' jobs.
	OneNamespace bool `json:"one_namespace"`
}

type Work struct {
	Offers      []string `json:"offers"`
	TimerOffers []string `json:"timer_offers"`
	Stops       []string `json:"stops"`
}

type Update struct {
	Caller
	Sequence uint64   `json:"sequence"`
	Reports  []Report `json:"reports,omitempty"`
	Disowned []string `json:"disowned,omitempty"`
	Claims   []string `json:"claims,omitempty"`
	Leaving  bool     `json:"leaving,omitempty"`
}

type Report struct {
	Ticket      string `json:"ticket"`
	Result      Ending `json:"result"`
	ElapsedMS   int64  `json:"elapsed_ms"`
	Tail        []byte `json:"tail,omitempty"`
	OutputBytes int64  `json:"output_bytes,omitempty"`
	Value       []byte `json:"value,omitempty"`
}

type Grants struct {
	// They are pointers so that one long attempt does not keep its whole batch in memory.
	Grants []*Grant `json:"grants"`
}

type Grant struct {
	Ticket         string  `json:"ticket"`
	Fence          uint64  `json:"fence,string"`
	HoldMS         int64   `json:"hold_ms"`
	ClaimHoldMS    int64   `json:"claim_hold_ms"`
	HoldLimitMS    *int64  `json:"hold_limit_ms"`
	TimeoutMS      *int64  `json:"timeout_ms"`
	Namespace      string  `json:"namespace"`
	Job            string  `json:"job"`
	Run            string  `json:"run"`
	DueMS          int64   `json:"due_ms"`
	LocalTime      string  `json:"local_time"`
	Timezone       string  `json:"timezone"`
	Shard          int     `json:"shard"`
	Shards         int     `json:"shards"`
	Attempt        int     `json:"attempt"`
	Param          string  `json:"param"`
	Payload        string  `json:"payload"`
	Timer          string  `json:"timer"`
	TimerVersion   uint64  `json:"timer_version,string"`
	Manual         bool    `json:"manual"`
	Inputs         *string `json:"inputs"`
	IdempotencyKey string  `json:"idempotency_key"`
	Handler        Handler `json:"handler"`
}

type Handler struct {
	Name  string `json:"name"`
	Param string `json:"param"`
}

type InputsRequest struct {
	Run string `json:"run"`
}

type Upload struct {
	Caller
	Parts []Part `json:"parts"`
}

type Part struct {
	Ticket string `json:"ticket"`
	Offset int    `json:"offset"`
	Data   []byte `json:"data"`
	End    bool   `json:"end,omitempty"`
}

type Uploaded struct {
	Next []*int `json:"next"`
}

type Declare struct {
	Caller
	Jobs []json.RawMessage `json:"jobs"`
}

type Declared struct {
	Jobs []struct{} `json:"jobs"`
}

// Answer is the body of a node's answer to a worker.
type Answer interface {
	// Decode reports whether a node wrote the text. Something else at a node's address may answer
	// 200 with other JSON, and that must neither renew a hold nor acknowledge a result.
	Decode(text []byte) bool
}

func (w *Work) Decode(text []byte) bool     { return json.Unmarshal(text, w) == nil && w.Offers != nil }
func (u *Uploaded) Decode(text []byte) bool { return json.Unmarshal(text, u) == nil && u.Next != nil }
func (d *Declared) Decode(text []byte) bool { return json.Unmarshal(text, d) == nil && d.Jobs != nil }

func (g *Grants) Decode(text []byte) bool {
	if grants, ok := ScanGrants(text); ok {
		g.Grants = grants
		return true
	}
	return json.Unmarshal(text, g) == nil && g.Grants != nil
}
