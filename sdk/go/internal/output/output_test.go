package output

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"quorate/internal/wire"
)

func open(u *Uploads, ticket string, size int) *Buffer {
	b := &Buffer{}
	b.Open(u, ticket)
	b.Write(make([]byte, size))
	return b
}

// exchange checks the parts of the next call, and answers them. A negative offset stands for null.
func exchange(t *testing.T, u *Uploads, moves uint64, want string, next ...int) {
	t.Helper()
	parts, _ := u.Parts(moves)
	var got []string
	for _, part := range parts {
		got = append(got, fmt.Sprintf("%s %d+%d %t", part.Ticket, part.Offset, len(part.Data), part.End))
	}
	if strings.Join(got, ", ") != want {
		t.Fatalf("the parts are %q, want %q", got, want)
	}
	wanted := make([]*int, len(next))
	for i := range next {
		if next[i] >= 0 {
			wanted[i] = &next[i]
		}
	}
	u.Answered(parts, wanted, stallTime/3)
}

func TestShortOutputIsUploadedOnlyWhileItIsLive(t *testing.T) {
	var u Uploads
	b := open(&u, "a", 5)
	exchange(t, &u, 0, "a 0+5 false", 5)
	exchange(t, &u, 0, "")
	b.Write([]byte("x"))
	b.Close()
	exchange(t, &u, 0, "")
	if _, err := b.Write([]byte("late")); err == nil {
		t.Error("a closed buffer took more")
	}
}

func TestLongOutputIsKeptUntilItsEndIsTaken(t *testing.T) {
	var u Uploads
	open(&u, "a", callBytes+1).Close()
	exchange(t, &u, 0, "a 0+1048576 false", callBytes)
	exchange(t, &u, 0, "a 1048576+1 true", 0)
	exchange(t, &u, 0, "a 0+1048576 false", callBytes)
	exchange(t, &u, 0, "a 1048576+1 true", callBytes+1)
	if u.Owed() {
		t.Error("output is still owed")
	}
}

func TestAfterAChangeOfNodeTheEndWaitsForAKnownOffset(t *testing.T) {
	var u Uploads
	b := open(&u, "a", 3000)
	exchange(t, &u, 0, "a 0+3000 false", 3000)
	b.Close()
	exchange(t, &u, 1, "a 0+3000 false", 3000)
	exchange(t, &u, 1, "a 3000+0 true", 3000)
	exchange(t, &u, 1, "")
}

func TestANodeMayWantNoMore(t *testing.T) {
	var u Uploads
	b := open(&u, "a", 3000)
	exchange(t, &u, 0, "a 0+3000 false", -1)
	b.Write([]byte("more"))
	b.Close()
	exchange(t, &u, 0, "")
}

func TestTheTailFollowsOutputPastWhatIsKept(t *testing.T) {
	b := open(&Uploads{}, "a", keptBytes-1)
	b.Write([]byte("abc"))
	b.Write([]byte("def"))
	last, total := b.Close()
	if len(last) != wire.TailBytes || !bytes.HasSuffix(last, []byte("\x00abcdef")) || total != keptBytes+5 {
		t.Errorf("the tail has %d bytes of %d, and ends %q", len(last), total, last[len(last)-8:])
	}
}

// overBudget has ten outputs of the largest size, of which eight fit in the budget.
func overBudget() *Uploads {
	u := &Uploads{}
	for i := range 10 {
		open(u, fmt.Sprint(i), keptBytes).Close()
	}
	return u
}

func hasBacklog(t *testing.T, u *Uploads, wantSlots int, wantSending bool) {
	t.Helper()
	if slots, sending := u.Backlog(); slots != wantSlots || sending != wantSending {
		t.Fatalf("the backlog is %d, %t; want %d, %t", slots, sending, wantSlots, wantSending)
	}
}

func TestOutputPastTheBudgetKeepsItsSlotUntilItIsSent(t *testing.T) {
	u := overBudget()
	for i := range 10 {
		hasBacklog(t, u, min(2, 10-i), true)
		for at := 0; at < keptBytes; at += callBytes {
			exchange(t, u, 0, fmt.Sprintf("%d %d+%d %t", i, at, callBytes, at+callBytes == keptBytes), at+callBytes)
		}
	}
	hasBacklog(t, u, 0, false)
}

func TestOutputPastTheBudgetIsDroppedOnlyWhenNoNodeTakesAny(t *testing.T) {
	u := overBudget()
	exchange(t, u, 0, "0 0+1048576 false")
	exchange(t, u, 0, "0 0+1048576 false")
	exchange(t, u, 0, "0 0+1048576 false", callBytes)
	exchange(t, u, 0, "0 1048576+1048576 false")
	// A node that asks for an offset again has taken nothing new.
	exchange(t, u, 1, "0 0+1048576 false", callBytes)
	hasBacklog(t, u, 2, true)
	exchange(t, u, 1, "0 1048576+1048576 false")
	hasBacklog(t, u, 0, false)
	if u.owed != owedBytes {
		t.Errorf("it keeps %d bytes", u.owed)
	}
}
