package wire

import (
	"bytes"
	"encoding/json"
	"math"
	"unicode/utf8"
)

// ScanGrants reads the answer to an update as a node writes it: with no white space, no null,
// and no list or table in a field that is not known here. For any other text it gives false,
// and encoding/json must decide. Where it gives true, it agrees with encoding/json.
//
// It exists because the next update waits for this one to be read, and encoding/json takes longer
// over a grant than all the rest of an empty attempt.
func ScanGrants(text []byte) ([]*Grant, bool) {
	s := scanner{rest: text}
	grants, last := []*Grant{}, &Grant{}
	s.expect(`{"grants":[`)
	for more := !s.peek(']'); more && !s.failed; more = s.take(",") {
		last = s.grant(last)
		grants = append(grants, last)
	}
	s.expect("]}")
	return grants, !s.failed && len(s.rest) == 0
}

// scanner goes on harmlessly after it has failed, so its callers need to look only at the end.
type scanner struct {
	rest   []byte
	failed bool
}

// grant shares the strings that it has in common with the one before, as most of a batch's are equal.
func (s *scanner) grant(last *Grant) *Grant {
	g := &Grant{}
	s.object(func(key []byte) {
		switch string(key) {
		case "ticket":
			g.Ticket = s.text("")
		case "fence":
			g.Fence = s.decimal()
		case "hold_ms":
			g.HoldMS = s.number()
		case "claim_hold_ms":
			g.ClaimHoldMS = s.number()
		case "hold_limit_ms":
			limit := s.number()
			g.HoldLimitMS = &limit
		case "timeout_ms":
			timeout := s.number()
			g.TimeoutMS = &timeout
		case "namespace":
			g.Namespace = s.text(last.Namespace)
		case "job":
			g.Job = s.text(last.Job)
		case "run":
			g.Run = s.text(last.Run)
		case "due_ms":
			g.DueMS = s.number()
		case "local_time":
			g.LocalTime = s.text(last.LocalTime)
		case "timezone":
			g.Timezone = s.text(last.Timezone)
		case "shard":
			g.Shard = s.count()
		case "shards":
			g.Shards = s.count()
		case "attempt":
			g.Attempt = s.count()
		case "param":
			g.Param = s.text(last.Param)
		case "payload":
			g.Payload = s.text(last.Payload)
		case "timer":
			g.Timer = s.text("")
		case "timer_version":
			g.TimerVersion = s.decimal()
		case "manual":
			g.Manual = s.boolean()
		case "inputs":
			inputs := s.text("")
			g.Inputs = &inputs
		case "idempotency_key":
			g.IdempotencyKey = s.text("")
		case "handler":
			s.handler(&g.Handler, &last.Handler)
		default:
			s.skip(key)
		}
	})
	return g
}

func (s *scanner) handler(h, last *Handler) {
	s.object(func(key []byte) {
		switch string(key) {
		case "name":
			h.Name = s.text(last.Name)
		case "param":
			h.Param = s.text(last.Param)
		default:
			s.skip(key)
		}
	})
}

// object calls member to read each value.
func (s *scanner) object(member func(key []byte)) {
	s.expect("{")
	for more := true; more && !s.failed; more = s.take(",") {
		key, plain := s.quoted()
		s.require(plain)
		s.expect(":")
		member(key)
	}
	s.expect("}")
}

func (s *scanner) skip(key []byte) {
	// To encoding/json, a key with capitals may be a known one.
	s.require(!bytes.ContainsFunc(key, func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') }))
	switch {
	case s.peek('"'):
		s.stringBytes()
	case s.peek('t') || s.peek('f'):
		s.boolean()
	default:
		s.number()
	}
}

// text gives known, with no allocation, if that is what it reads.
func (s *scanner) text(known string) string {
	if value := s.stringBytes(); string(value) != known {
		return string(value)
	}
	return known
}

func (s *scanner) stringBytes() []byte {
	start := s.rest
	inner, plain := s.quoted()
	if plain || s.failed {
		return inner
	}
	var value string
	s.require(json.Unmarshal(start[:len(inner)+2], &value) == nil)
	return []byte(value)
}

// quoted gives what is between two quotes, and whether that is its own value.
func (s *scanner) quoted() (inner []byte, plain bool) {
	s.expect(`"`)
	plain, ascii := true, true
	for i := 0; i < len(s.rest); i++ {
		switch c := s.rest[i]; {
		case c == '"':
			inner, s.rest = s.rest[:i], s.rest[i+1:]
			return inner, plain && (ascii || utf8.Valid(inner))
		case c == '\\':
			plain = false
			i++
		case c < ' ':
			plain = false
		case c >= utf8.RuneSelf:
			ascii = false
		}
	}
	s.require(false)
	return nil, false
}

func (s *scanner) boolean() bool {
	if s.take("true") {
		return true
	}
	s.expect("false")
	return false
}

func (s *scanner) count() int    { return int(s.digits(math.MaxInt32)) }
func (s *scanner) number() int64 { return int64(s.digits(math.MaxInt64)) }

func (s *scanner) decimal() uint64 {
	s.expect(`"`)
	value := s.digits(math.MaxUint64)
	s.expect(`"`)
	return value
}

func (s *scanner) digits(most uint64) (value uint64) {
	length := 0
	for ; length < len(s.rest) && '0' <= s.rest[length] && s.rest[length] <= '9'; length++ {
		digit := uint64(s.rest[length] - '0')
		if value > (most-digit)/10 {
			break
		}
		value = 10*value + digit
	}
	// A digit that did not fit is left, and fails whatever is expected next.
	s.require(length == 1 || (length > 1 && s.rest[0] != '0'))
	if !s.failed {
		s.rest = s.rest[length:]
	}
	return value
}

func (s *scanner) peek(c byte) bool { return len(s.rest) > 0 && s.rest[0] == c }

func (s *scanner) take(token string) bool {
	found := len(s.rest) >= len(token) && string(s.rest[:len(token)]) == token
	if found {
		s.rest = s.rest[len(token):]
	}
	return found
}

func (s *scanner) expect(token string) { s.require(s.take(token)) }

func (s *scanner) require(holds bool) {
	if !holds {
		s.rest, s.failed = nil, true
	}
}
