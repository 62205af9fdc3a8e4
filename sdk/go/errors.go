package quorate

import (
	"errors"
	"fmt"
)

// These match the errors of calls to the cluster, with [errors.Is].
var (
	// ErrNotFound means that there is no such job, run or timer.
	ErrNotFound = errors.New("quorate: not found")
	// ErrNameTaken means that [Client.CreateJob] found a job of that name.
	ErrNameTaken = errors.New("quorate: the name is taken")
	// ErrUnavailable matches every [UnavailableError].
	ErrUnavailable = errors.New("quorate: the cluster is unavailable")
)

// RefusedError means that the cluster answered, and changed nothing.
type RefusedError struct {
	// Status is the HTTP status, and Code the API's word for it, such as "invalid".
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Field names the field or parameter at fault, if there is one.
	Field string `json:"field"`

	// The place of the item at fault in the request's list. BulkError gives it in the caller's terms.
	index *int
}

func (e *RefusedError) Error() string { return "quorate: " + e.Detail }

// Is matches [ErrNotFound] and [ErrNameTaken].
func (e *RefusedError) Is(target error) bool {
	return (target == ErrNotFound && e.Code == "not_found") || (target == ErrNameTaken && e.Code == "precondition_failed")
}

// UnavailableError means that no node gave an answer in time.
type UnavailableError struct {
	// InDoubt is set if the change may have been made all the same.
	InDoubt bool
	// Err is the last failure. If the caller's context ended the call, it wraps that error too.
	Err error
}

func (e *UnavailableError) Error() string {
	if e.InDoubt {
		return fmt.Sprintf("quorate: no answer, and the change may have been made: %v", e.Err)
	}
	return fmt.Sprintf("quorate: no answer: %v", e.Err)
}

func (e *UnavailableError) Unwrap() error { return e.Err }

// Is matches [ErrUnavailable].
func (e *UnavailableError) Is(target error) bool { return target == ErrUnavailable }

// BulkError says where [Client.PutJobs] or [Client.SetTimers] stopped.
type BulkError struct {
	// Written counts the items of the parts before the one that failed. They stay written.
	Written int
	// Index is the place of the item at fault in what the caller gave, or -1 if no item is.
	Index int
	// Name is that item's name or key.
	Name string
	Err  error
}

func (e *BulkError) Error() string {
	if e.Index < 0 {
		return fmt.Sprintf("%v (after writing %d)", e.Err, e.Written)
	}
	return fmt.Sprintf("%v (%q at index %d, after writing %d)", e.Err, e.Name, e.Index, e.Written)
}

func (e *BulkError) Unwrap() error { return e.Err }

// refusal gives the cluster's refusal in an error, or nil.
func refusal(err error) *RefusedError {
	var refused *RefusedError
	errors.As(err, &refused)
	return refused
}
