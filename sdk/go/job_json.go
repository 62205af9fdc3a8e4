package quorate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"
)

type fields = map[string]json.RawMessage

// plainJob has the fields of Job without its methods, so encoding it does not recurse.
type plainJob Job

// jobJSON hides each duration of a job behind a field that has the API's spelling.
type jobJSON struct {
	*plainJob
	Every   *span `json:"every,omitzero"`
	Delay   *span `json:"delay,omitzero"`
	Jitter  *span `json:"jitter,omitzero"`
	Grace   *span `json:"grace,omitzero"`
	Backoff *span `json:"backoff,omitzero"`
	Timeout *span `json:"timeout,omitzero"`
	Lease   *span `json:"lease,omitzero"`
}

func (j *Job) spelled() *jobJSON {
	return &jobJSON{
		plainJob: (*plainJob)(j),
		Every:    (*span)(&j.Every),
		Delay:    (*span)(&j.Delay),
		Jitter:   (*span)(&j.Jitter),
		Grace:    (*span)(&j.Grace),
		Backoff:  (*span)(&j.Backoff),
		Timeout:  (*span)(&j.Timeout),
		Lease:    (*span)(&j.Lease),
	}
}

// MarshalJSON writes the job as the API has it.
func (j Job) MarshalJSON() ([]byte, error) {
	if len(j.Extra) == 0 {
		return encode(j.spelled())
	}
	return merge(j.Extra, j.spelled())
}

// UnmarshalJSON reads the job as the API has it.
func (j *Job) UnmarshalJSON(text []byte) error {
	*j = Job{}
	var given fields
	if err := errors.Join(json.Unmarshal(text, j.spelled()), json.Unmarshal(text, &given)); err != nil {
		return err
	}
	typed, err := fieldsOf(j.spelled())
	if err != nil {
		return err
	}
	for name, value := range given {
		if typed[name] == nil && string(value) != "null" {
			if j.Extra == nil {
				j.Extra = map[string]any{}
			}
			j.Extra[name] = value
		}
	}
	return nil
}

// MarshalJSON writes the job as the API has it.
func (s StoredJob) MarshalJSON() ([]byte, error) { return merge(s.Job, s.JobState) }

// UnmarshalJSON reads the job as the API has it.
func (s *StoredJob) UnmarshalJSON(text []byte) error {
	*s = StoredJob{}
	err := errors.Join(s.Job.UnmarshalJSON(text), json.Unmarshal(text, &s.JobState))
	// Without "paused", writing the definition back cannot undo a pause that came meanwhile.
	for _, name := range []string{"revision", "next_at", "paused", "status"} {
		delete(s.Extra, name)
	}
	return err
}

// merge writes the fields of two objects as one. Where both have a field, the second wins.
func merge(first, second any) ([]byte, error) {
	all, firstErr := fieldsOf(first)
	more, secondErr := fieldsOf(second)
	if err := errors.Join(firstErr, secondErr); err != nil {
		return nil, err
	}
	maps.Copy(all, more)
	return encode(all)
}

func fieldsOf(object any) (fields, error) {
	text, err := encode(object)
	if err != nil {
		return nil, err
	}
	var all fields
	err = json.Unmarshal(text, &all)
	return all, err
}

// MarshalJSON writes a count or a list.
func (s Shards) MarshalJSON() ([]byte, error) {
	switch {
	case s.Params == nil:
		return encode(s.Count)
	case s.Count != 0 && s.Count != len(s.Params):
		return nil, fmt.Errorf("Shards has a Count of %d, and %d Params", s.Count, len(s.Params))
	}
	return encode(s.Params)
}

// UnmarshalJSON reads a count or a list.
func (s *Shards) UnmarshalJSON(text []byte) error {
	*s = Shards{}
	if len(text) > 0 && text[0] == '[' {
		return json.Unmarshal(text, &s.Params)
	}
	return json.Unmarshal(text, &s.Count)
}

// span is a duration as the API spells it, such as "90s" or "7d12h".
type span time.Duration

func (s *span) IsZero() bool { return s == nil || *s == 0 }

func (s span) MarshalText() ([]byte, error) {
	// This is most likely a bare number that was meant as seconds, and it would be sent as zero.
	if time.Duration(s) < time.Millisecond {
		return nil, fmt.Errorf("the duration %v is less than a millisecond", time.Duration(s))
	}
	return fmt.Appendf(nil, "%dms", time.Duration(s).Milliseconds()), nil
}

func (s *span) UnmarshalText(text []byte) error {
	// Go reads every unit but days.
	rest, total := string(text), time.Duration(0)
	if count, after, found := strings.Cut(rest, "d"); found {
		days, err := strconv.Atoi(count)
		if err != nil {
			return fmt.Errorf("%q is not a duration", text)
		}
		rest, total = after+"0s", time.Duration(days)*24*time.Hour
	}
	part, err := time.ParseDuration(rest)
	*s = span(total + part)
	return err
}
