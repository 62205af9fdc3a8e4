package session

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"quorate/internal/wire"
)

// Times in these tests are milliseconds, and each letter of a string is one ticket.
const (
	hold   = 10_000
	stopAt = 8965
)

type rig struct {
	*Session
	t       *testing.T
	events  []string
	started map[string]*Ticket
}

type attempt struct {
	rig    *rig
	ticket string
}

func (a attempt) Stop(reason wire.Ending) {
	a.rig.events = append(a.rig.events, fmt.Sprint(reason, " ", a.ticket))
}

func newRig(t *testing.T, slots int) *rig {
	r := &rig{t: t, started: map[string]*Ticket{}}
	r.Session = New(wire.Caller{}, slots, func(ticket *Ticket, grant *wire.Grant) Stopper {
		r.events = append(r.events, "start "+grant.Ticket)
		r.started[grant.Ticket] = ticket
		return attempt{r, grant.Ticket}
	})
	return r
}

func letters(text string) []string { return strings.Split(text, "") }

func (r *rig) hear(now int64, offers, timers, stops string) {
	work := wire.Work{Offers: letters(offers), TimerOffers: letters(timers), Stops: letters(stops)}
	r.Polled(&work, milliseconds(now), milliseconds(now))
}

func (r *rig) grant(tickets string, sent, now int64, terms wire.Grant) {
	var grants []*wire.Grant
	for _, ticket := range letters(tickets) {
		grant := terms
		grant.Ticket = ticket
		grants = append(grants, &grant)
	}
	r.Updated(grants, milliseconds(sent), milliseconds(now))
}

var lease = wire.Grant{HoldMS: hold}

// begin has the tickets running from time 0.
func (r *rig) begin(tickets string, terms wire.Grant) *rig {
	r.hear(0, tickets, "", "")
	r.Update(0)
	r.grant(tickets, 0, 0, terms)
	r.events = nil
	return r
}

func (r *rig) succeed(ticket string) {
	r.Finished(r.started[ticket], wire.Report{Result: wire.Succeeded})
}

func (r *rig) sends(now int64, want string) {
	r.t.Helper()
	var words []string
	if update := r.Update(milliseconds(now)); update != nil {
		for _, report := range update.Reports {
			words = append(words, fmt.Sprint(report.Result, " ", report.Ticket))
		}
		if len(update.Disowned) > 0 {
			words = append(words, "disown "+strings.Join(update.Disowned, ""))
		}
		if len(update.Claims) > 0 {
			words = append(words, "claim "+strings.Join(update.Claims, ""))
		}
		if update.Leaving {
			words = append(words, "leave")
		}
	}
	if got := strings.Join(words, ", "); got != want {
		r.t.Fatalf("at %d it sends %q, want %q", now, got, want)
	}
}

// did checks the starts and stops since it was last called.
func (r *rig) did(want ...string) {
	r.t.Helper()
	if !slices.Equal(r.events, want) {
		r.t.Fatalf("it did %q, want %q", r.events, want)
	}
	r.events = nil
}

func TestTheUsablePartOfAHold(t *testing.T) {
	for hold, want := range map[int64]int64{0: 0, 20: 0, 1000: 874, 1001: 874, hold: stopAt, 3_600_000: 3_594_375} {
		if got := usable(hold); got != milliseconds(want) {
			t.Errorf("usable(%d) is %v, want %d ms", hold, got, want)
		}
	}
}

func TestNothingStartsWithoutAGrantForItsClaim(t *testing.T) {
	r := newRig(t, 2)
	r.hear(0, "abc", "", "")
	r.sends(0, "claim ab")
	r.did()
	r.grant("acxa", 0, 1, lease)
	r.did("start a")
	r.sends(1, "claim c")
}

func TestTimersWaitBehindOffersAndLeaveAQuarterOfTheSlots(t *testing.T) {
	r := newRig(t, 4)
	r.hear(0, "", "tuvw", "")
	r.sends(0, "claim tuv")
	r.grant("tuv", 0, 1, lease)
	r.hear(1, "ab", "", "")
	r.succeed("t")
	r.sends(1, "succeeded t, claim ab")
}

func TestAnOfferKeepsItsPlaceOnlyWhileItIsRepeated(t *testing.T) {
	r := newRig(t, 4)
	r.hear(0, "abcd", "", "")
	r.hear(1000, "cb", "", "")
	r.hear(2000, "a", "", "")
	r.sends(2000, "claim bca")
}

func TestAFullWorkerForgetsOldOffers(t *testing.T) {
	r := newRig(t, 1).begin("a", lease)
	r.hear(1, "bc", "de", "")
	r.hear(5000, "", "", "")
	if queued := len(r.offers) + len(r.timerOffers); queued != 0 || len(r.tickets) != 1 {
		t.Errorf("it has %d offers and %d tickets", queued, len(r.tickets))
	}
}

func TestAHeldTicketIsNotClaimedAgain(t *testing.T) {
	r := newRig(t, 4).begin("a", lease)
	r.hear(1, "a", "", "")
	r.succeed("a")
	r.sends(1, "succeeded a")
	r.hear(2, "a", "", "")
	r.grant("", 1, 2, lease)
	r.sends(2, "")
}

func TestAnUnansweredUpdateIsSentAgainUnderAHigherNumber(t *testing.T) {
	r := newRig(t, 1).begin("a", lease)
	r.hear(1, "b", "", "")
	r.sends(1, "")
	r.succeed("a")
	r.sends(2, "succeeded a, claim b")
	r.sends(3, "succeeded a, claim b")
	if sequence := r.Update(4).Sequence; sequence != 4 || len(r.Unacknowledged()) != 1 {
		t.Errorf("the fourth sending has the number %d", sequence)
	}
}

func TestAGrantThatComesTooLateIsDisownedWhateverPollsSay(t *testing.T) {
	r := newRig(t, 4)
	r.hear(0, "a", "", "")
	r.sends(0, "claim a")
	r.hear(stopAt, "", "", "")
	r.grant("a", 0, stopAt, lease)
	r.did()
	r.sends(stopAt, "disown a")
}

func TestAHoldIsRenewedFromWhenTheCallWasSent(t *testing.T) {
	r := newRig(t, 4).begin("a", lease)
	r.Polled(&wire.Work{}, milliseconds(1000), milliseconds(5000))
	if next := r.Tick(milliseconds(stopAt)); next != milliseconds(1000+stopAt) {
		t.Errorf("the next deadline is %v", next)
	}
	r.Tick(milliseconds(1000+stopAt) - 1)
	r.did()
	r.Tick(milliseconds(1000 + stopAt))
	r.did("worker_lost a")
}

func TestALateAnswerRevivesNothing(t *testing.T) {
	r := newRig(t, 1).begin("a", lease)
	r.hear(stopAt, "b", "", "")
	r.hear(stopAt+1, "", "", "a")
	r.did("worker_lost a")
	// It keeps its slot, and is not reported, until it has really ended.
	r.sends(stopAt+1, "")
}

func TestAClaimsHoldCountsFromItsFirstSending(t *testing.T) {
	r := newRig(t, 4)
	r.hear(0, "a", "", "")
	r.sends(0, "claim a")
	r.sends(5000, "claim a")
	r.grant("a", 5000, 5001, wire.Grant{HoldMS: hold, ClaimHoldMS: 3_600_000})
	ends := milliseconds(3_594_375)
	if a := r.started["a"]; !a.MayStart(ends-1) || a.MayStart(ends) || r.Tick(ends-1) != ends {
		t.Errorf("it may start until %v", a.startBy)
	}
	r.NotStarted(r.started["a"])
	r.sends(3_594_375, "disown a")
}

func TestAHoldsLimitCountsFromTheUpdateThatBroughtTheGrant(t *testing.T) {
	r, limit := newRig(t, 4), int64(60_000)
	r.hear(0, "a", "", "")
	r.sends(0, "claim a")
	r.sends(5000, "claim a")
	r.grant("a", 5000, 5001, wire.Grant{HoldMS: 3_600_000, HoldLimitMS: &limit})
	if next := r.Tick(milliseconds(5001)); next != milliseconds(62_915) {
		t.Errorf("it may go on until %v", next)
	}
}

func TestTheLargestNumbersDoNotOverflow(t *testing.T) {
	most := int64(1<<53 - 1)
	r := newRig(t, 4).begin("a", wire.Grant{HoldMS: most, ClaimHoldMS: most, TimeoutMS: &most})
	r.hear(1e9, "", "", "")
	r.did()
	if r.Running() != 1 {
		t.Error("it did not start")
	}
}

func TestTheEarliestCauseStands(t *testing.T) {
	short, long := int64(100), int64(20_000)
	r := newRig(t, 4).begin("a", wire.Grant{HoldMS: hold, TimeoutMS: &short})
	r.begin("b", wire.Grant{HoldMS: hold, TimeoutMS: &long}).begin("c", wire.Grant{HoldMS: 3 * hold})
	r.Drain(milliseconds(15_000))
	r.hear(60_000, "", "", "abc")
	r.did("timeout a", "worker_lost b", "worker_stopped c")
	r.NotStarted(r.started["a"])
	r.sends(60_000, "timeout a")
}

func TestAStopForWhatHasNotStartedDisownsIt(t *testing.T) {
	r := newRig(t, 1)
	r.hear(0, "ab", "", "")
	r.sends(0, "claim a")
	r.hear(1, "", "", "abc")
	r.hear(1, "", "", "abc")
	r.grant("a", 0, 2, lease)
	r.did()
	r.hear(2, "de", "", "")
	r.sends(2, "disown bca, claim d")
}

func TestAStopForWhatHasEndedDoesNothing(t *testing.T) {
	r := newRig(t, 4).begin("a", lease)
	r.succeed("a")
	r.hear(1, "", "", "a")
	r.did()
	r.sends(1, "succeeded a")
}

func TestADrainLeavesOnlyOnceNothingRunsAndNoClaimIsInDoubt(t *testing.T) {
	r := newRig(t, 2).begin("a", lease)
	r.hear(1, "bc", "", "")
	r.sends(1, "claim b")
	r.Drain(Never)
	r.hear(2, "d", "", "")
	r.sends(2, "claim b")
	r.grant("b", 2, 3, lease)
	r.did()
	r.sends(3, "disown b")
	r.succeed("a")
	r.sends(4, "succeeded a, disown b, leave")
	r.grant("", 4, 5, lease)
	r.sends(5, "")
	if !r.Over() || len(r.tickets) != 0 {
		t.Errorf("it has not left, or keeps %d tickets", len(r.tickets))
	}
}

func TestAReplacedSessionStopsAllAndSaysNothing(t *testing.T) {
	r := newRig(t, 4).begin("a", lease)
	r.hear(1, "b", "", "")
	r.sends(1, "claim b")
	r.Replace()
	r.grant("b", 1, 2, lease)
	r.did("worker_lost a")
	r.succeed("a")
	r.sends(2, "")
}

func TestAPollWaitsASixthOfTheShortestHold(t *testing.T) {
	r := newRig(t, 4).begin("a", lease).begin("b", wire.Grant{HoldMS: 1200})
	before := r.PollWait()
	r.succeed("b")
	if before != 200*time.Millisecond || r.PollWait() != longestWait {
		t.Errorf("it waits %v, and then %v", before, r.PollWait())
	}
}

func TestLargeResultsAreSpreadOverUpdates(t *testing.T) {
	r := newRig(t, 6).begin("abcde", lease)
	for _, ticket := range letters("abcde") {
		r.Finished(r.started[ticket], wire.Report{Result: wire.Succeeded, Value: make([]byte, wire.ResultBytes)})
	}
	r.Drain(Never)
	r.sends(1, "succeeded a, succeeded b, succeeded c, succeeded d")
	r.sends(2, "succeeded a, succeeded b, succeeded c, succeeded d")
	r.grant("", 2, 3, lease)
	r.sends(3, "succeeded e, leave")
}

func TestAnUpdateHoldsOneBatch(t *testing.T) {
	r := newRig(t, wire.MaxSlots)
	var work wire.Work
	for i := range wire.Batch + 1 {
		work.Offers = append(work.Offers, fmt.Sprint("offer", i))
		work.Stops = append(work.Stops, fmt.Sprint("stop", i))
	}
	r.Polled(&work, 0, 0)
	for _, want := range []int{wire.Batch, 1} {
		if update := r.Update(0); len(update.Claims) != want || len(update.Disowned) != want {
			t.Fatalf("it has %d claims and %d disowned, want %d", len(update.Claims), len(update.Disowned), want)
		}
		r.Updated(nil, 0, 0)
	}
}

func TestTheFirstPollDoesNotWaitAndIsNotOvertakenByLeaving(t *testing.T) {
	r := newRig(t, 1)
	r.Drain(Never)
	if update := r.Update(0); r.PollWait() != 0 || update != nil {
		t.Errorf("before it has joined, it waits %v and sends %+v", r.PollWait(), update)
	}
	r.hear(1, "", "", "")
	if r.Update(milliseconds(1)); !r.Leaving() {
		t.Error("it does not leave once it has joined")
	}
}

func TestUnsentOutputHoldsBackAClaimAndLeavingButNeverAReport(t *testing.T) {
	r := newRig(t, 1).begin("a", lease)
	r.hear(1, "b", "", "")
	r.SetBacklog(1, true)
	r.succeed("a")
	r.sends(1, "succeeded a")
	r.grant("", 1, 1, lease)
	r.SetBacklog(0, true)
	r.sends(2, "claim b")
	r.grant("", 2, 2, lease)
	r.Drain(milliseconds(3))
	r.sends(4, "")
	r.SetBacklog(0, false)
	if !r.Update(milliseconds(5)).Leaving {
		t.Error("it does not leave")
	}
}
