// Package output keeps what attempts write, and tracks how much of it the node in use has. It does
// no I/O, and an attempt that writes nothing costs it no allocation and no shared lock.
package output

import (
	"container/list"
	"io"
	"slices"
	"sync"

	"quorate/internal/wire"
)

// keptBytes of an attempt's output are uploaded. Readers get those, a line that says how much is
// missing, and the tail.
const keptBytes = 8 << 20

// Buffer is the output of one attempt. It is safe for concurrent use. One that was never opened
// discards what it is given.
type Buffer struct {
	uploads *Uploads
	ticket  string

	// It is taken before the lock of uploads, and never after.
	mu sync.Mutex
	// The last bytes of what came after start was full.
	overflow []byte
	total    int64
	closed   bool
	upload   *upload
}

// upload is the part of a buffer that the uploader shares. The lock of Uploads guards it. Only its
// buffer changes start, so that may read it without the lock.
type upload struct {
	ticket string
	// It is only appended to, so a part may point into it while a call is in flight.
	start []byte
	// The offset that the node in use wants, and the furthest that any node has wanted.
	next, taken      int
	ended, keepsSlot bool
	// Some of it has been sent. It is unsure from then on after each change of node, until one answers.
	sent, unsure bool
	// Its place in one of the lists of Uploads, or nil once no more of it will be sent.
	element *list.Element
}

// Open joins the buffer to the uploads of its session.
func (b *Buffer) Open(uploads *Uploads, ticket string) { b.uploads, b.ticket = uploads, ticket }

// Write never waits for the network. It fails only once the buffer is closed.
func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return 0, io.ErrClosedPipe
	}
	if b.uploads == nil {
		return len(data), nil
	}
	if b.upload == nil {
		b.upload = &upload{ticket: b.ticket}
	}
	b.total += int64(len(data))
	kept := min(len(data), keptBytes-len(b.upload.start))
	if kept > 0 {
		b.uploads.extend(b.upload, append(b.upload.start, data[:kept]...))
	}
	if kept < len(data) {
		b.overflow = tail(append(b.overflow, tail(data[kept:])...))
	}
	return len(data), nil
}

// Close gives what a report says of the output.
func (b *Buffer) Close() (last []byte, total int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	if b.upload == nil {
		return nil, 0
	}
	b.uploads.end(b.upload)
	// The tail is a copy, so that a report which waits for a leader does not keep all the output.
	last = tail(slices.Concat(tail(b.upload.start), b.overflow))
	b.upload, b.overflow = nil, nil
	return last, b.total
}

// Closed reports whether the attempt has ended.
func (b *Buffer) Closed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.closed
}

func tail(data []byte) []byte { return data[max(0, len(data)-wire.TailBytes):] }
