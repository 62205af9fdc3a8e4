package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** The protocol's rules, on a manual clock. */
class SessionTest {
    private static final long HOLD = 10_000;
    /** What is left of the hold after drift, the time to kill and the warning. */
    private static final long USABLE = 8965;

    private final List<String> events = new ArrayList<>();
    private Session session = session(4);
    private long now;

    private Session session(int slots) {
        return new Session("incarnation", slots, (owner, grant) -> {
            events.add("start " + grant.ticket);
            return reason -> events.add(reason + " " + grant.ticket);
        });
    }

    private void hear(String field, String... tickets) {
        session.polled(session.poll(now), Samples.work(field, tickets), now);
    }

    private void grant(Update update, String... tickets) {
        session.updated(update, Arrays.stream(tickets).map(ticket -> new Grant(Samples.grant(ticket, HOLD, 0)))
                .collect(Collectors.toList()), now);
    }

    private void run(String... tickets) {
        hear("offers", tickets);
        grant(session.update(now), tickets);
        events.clear();
    }

    private void run(JsonObject grant) {
        hear("offers", "a");
        session.updated(session.update(now), Collections.singletonList(new Grant(grant)), now);
        events.clear();
    }

    private void finish(String ticket) {
        session.finished(ticket, new Report(ticket, "succeeded", 0, new byte[0], 0, null));
    }

    private static void expect(String wanted, Object actual) {
        assertEquals(wanted, actual.toString());
    }

    @Test
    void aSlotThatWaitsForAnUploadIsNotClaimedAndItsReportGoesAtOnce() {
        session = session(1);
        run("a");
        finish("a");
        session.withholdSlots(1);
        hear("offers", "b");
        Update report = session.update(now);
        expect("[a succeeded] []", report.reports + " " + report.claims);
        grant(report);
        session.withholdSlots(-1);
        expect("[b]", session.update(now).claims);
    }

    @Test
    void aDrainedWorkerLeavesOnlyOnceItsOutputIsUploaded() {
        run("a");
        session.drain(now);
        finish("a");
        session.setUploading(true);
        grant(session.update(now));
        now += 60_000;
        assertNull(session.update(now));
        session.setUploading(false);
        session.update(now);
        assertTrue(session.isLeaving());
    }

    @Test
    void largeResultsAreSpreadOverUpdates() {
        session = session(6);
        String[] tickets = {"a", "b", "c", "d", "e", "f"};
        run(tickets);
        for (String ticket : tickets) {
            session.finished(ticket, new Report(ticket, "succeeded", 0, new byte[0], 0, new byte[1 << 20]));
        }
        assertEquals(4, session.update(now).reports.size());
        Update again = session.update(now);
        assertEquals(4, again.reports.size());
        grant(again);
        assertEquals(2, session.update(now).reports.size());
    }

    @Test
    void startsWhatIsGrantedAndForgetsWhatIsRefused() {
        assertNull(session.update(now));
        hear("offers", "a", "b");
        Update update = session.update(now);
        expect("[a, b]", update.claims);
        expect("[]", events);
        grant(update, "a", "a", "stranger");
        expect("[start a]", events);
        assertNull(session.update(now));
        hear("offers", "a", "b");
        expect("[b]", session.update(now).claims);
    }

    @Test
    void anUpdateMayClaimTheSlotThatItsReportFrees() {
        run("a", "b", "c", "d");
        hear("offers", "e", "f");
        assertNull(session.update(now));
        finish("a");
        Update update = session.update(now);
        expect("[a succeeded]", update.reports);
        expect("[e]", update.claims);
    }

    @Test
    void timersComeSecondAndLeaveAQuarterOfTheSlots() {
        hear("timer_offers", "t1", "t2", "t3", "t4");
        expect("[t1, t2, t3]", session.update(now).claims);
        session = session(2);
        hear("timer_offers", "t1", "t2");
        hear("offers", "a");
        expect("[a, t1]", session.update(now).claims);
        session = session(1);
        hear("timer_offers", "t1");
        expect("[t1]", session.update(now).claims);
    }

    @Test
    void aRepeatedOfferKeepsItsPlaceAndAnOldOneIsDropped() {
        run("a", "b", "c", "d");
        hear("offers", "gone", "x", "y");
        now += 1000;
        hear("offers", "y", "x");
        now += 1000;
        Stream.of("a", "b", "c").forEach(this::finish);
        expect("[x, y]", session.update(now).claims);
    }

    @Test
    void anUnansweredUpdateIsRepeatedWithMoreUnderANewNumber() {
        run("a", "b");
        finish("a");
        hear("offers", "c");
        Update lost = session.update(now);
        finish("b");
        Update again = session.update(now);
        assertEquals(lost.sequence + 1, again.sequence);
        expect("[a succeeded, b succeeded]", again.reports);
        expect("[c]", again.claims);
        grant(again, "c");
        assertNull(session.update(now));
    }

    @Test
    void batchesAreBounded() {
        session = session(5000);
        String[] tickets = IntStream.range(0, 2500).mapToObj(Integer::toString).toArray(String[]::new);
        hear("offers", tickets);
        for (int size : new int[] {2000, 500}) {
            Update update = session.update(now);
            assertEquals(size, update.claims.size());
            grant(update, tickets);
        }
        Arrays.stream(tickets).forEach(this::finish);
        for (int size : new int[] {2000, 500}) {
            Update update = session.update(now);
            assertEquals(size, update.reports.size());
            grant(update);
        }
    }

    @Test
    void aHoldCountsFromTheSendingOfTheLastAnsweredCall() {
        run("a");
        Poll poll = session.poll(1000);
        session.polled(poll, Samples.work("offers"), 1500);
        session.tick(USABLE);
        assertEquals(1000 + USABLE, session.deadline());
        session.tick(1000 + USABLE - 1);
        expect("[]", events);
        session.tick(1000 + USABLE);
        expect("[WORKER_LOST a]", events);
    }

    @Test
    void aLateAnswerRevivesNothing() {
        run("a");
        Poll poll = session.poll(USABLE - 1);
        session.polled(poll, Samples.work("offers"), USABLE);
        expect("[WORKER_LOST a]", events);
    }

    @Test
    void theClaimsHoldCountsFromItsFirstSending() {
        hear("offers", "a");
        session.update(0);
        session.updated(session.update(5000), Collections.singletonList(new Grant(Samples.grant("a", HOLD, 60_000))),
                5000);
        assertEquals(60_000 - 60 - 25 - 2000, session.deadline());
    }

    @Test
    void aHoldsLimitCountsFromTheUpdateThatBroughtTheGrant() {
        JsonObject grant = Samples.grant("a", 3_600_000, 0);
        grant.addProperty("hold_limit_ms", 60_000);
        hear("offers", "a");
        session.update(0);
        session.updated(session.update(5000), Collections.singletonList(new Grant(grant)), 5000);
        assertEquals(65_000 - 60 - 25 - 2000, session.deadline());
    }

    @Test
    void aGrantThatComesTooLateIsDisownedThoughAPollWasAnsweredSince() {
        hear("offers", "a");
        Update update = session.update(now);
        now += USABLE;
        hear("offers");
        grant(update, "a");
        expect("[]", events);
        expect("[a]", session.update(now).disowned);
    }

    @Test
    void aShortHoldShortensThePoll() {
        run(Samples.grant("a", 1200, 0));
        assertEquals(200, session.poll(now).wait);
        finish("a");
        assertEquals(500, session.poll(now).wait);
    }

    @Test
    void anAttemptThatIgnoresItsStopKeepsItsSlotAndIsNotReported() {
        session = session(1);
        JsonObject grant = Samples.grant("a", HOLD, 0);
        grant.addProperty("timeout_ms", 100);
        run(grant);
        now = 100;
        hear("stops", "a");
        now = 10 * HOLD;
        hear("offers", "b");
        expect("[TIMEOUT a]", events);
        assertNull(session.update(now));
        finish("a");
        expect("[b]", session.update(now).claims);
    }

    @Test
    void aStopMeetsATicketAtEveryStage() {
        run("running", "ended");
        finish("ended");
        hear("offers", "claimed");
        Update update = session.update(now);
        hear("offers", "queued");
        hear("stops", "running", "ended", "claimed", "queued", "unknown", "running");
        grant(update, "claimed");
        expect("[CANCELLED running]", events);
        Update next = session.update(now);
        expect("[queued, unknown, claimed]", next.disowned);
        expect("[]", next.claims);
    }

    @Test
    void aReplacedSessionIsSilentUntilItsAttemptsHaveEnded() {
        run("a");
        hear("offers", "b");
        Update update = session.update(now);
        session.replace(now);
        grant(update, "b");
        expect("[WORKER_LOST a]", events);
        assertNull(session.poll(now));
        assertFalse(session.needsSuccessor());
        finish("a");
        assertNull(session.update(now));
        assertTrue(session.needsSuccessor());
        session.drain(now);
        session.tick(now);
        assertTrue(session.isDone());
        assertFalse(session.needsSuccessor());
    }

    @Test
    void drainingDisownsClaimsStopsTheRestAndLeavesLast() {
        run("a");
        hear("offers", "b");
        Update update = session.update(now);
        hear("offers", "c");
        session.drain(500);
        assertTrue(session.poll(now).draining);
        hear("offers", "d");
        grant(update, "b");
        update = session.update(now);
        expect("[b][]false", "" + update.disowned + update.claims + update.leaving);
        grant(update);
        now = session.deadline();
        assertEquals(500, now);
        assertNull(session.update(now));
        expect("[WORKER_STOPPED a]", events);
        finish("a");
        update = session.update(now);
        expect("[a succeeded]true", "" + update.reports + update.leaving);
        assertNull(session.poll(now));
        assertFalse(session.isDone());
        grant(update);
        assertTrue(session.isDone());
    }

    @Test
    void theFirstPollDoesNotWaitAndIsNotOvertakenByLeaving() {
        assertEquals(0, session.poll(now).wait);
        session.drain(now);
        assertNull(session.update(now));
        hear("offers");
        assertTrue(session.update(now).leaving);
    }

    @Test
    void nothingIsAddedToTheLastUpdate() {
        hear("offers");
        Poll poll = session.poll(now);
        session.drain(now);
        assertTrue(session.update(now).leaving);
        session.polled(poll, Samples.work("stops", "a"), now);
        Update again = session.update(now);
        expect("[]true", "" + again.disowned + again.leaving);
    }

    @Test
    void itDoesNotLeaveWhileAClaimIsUnanswered() {
        hear("offers", "a");
        session.update(now);
        session.drain(now);
        Update again = session.update(now);
        expect("[a]false", "" + again.claims + again.leaving);
    }

    @Test
    void withoutAClusterItGivesUpAndNamesWhatWasNotDelivered() {
        run("a");
        finish("a");
        session.drain(now + HOLD);
        session.tick(now);
        session.tick(Session.PATIENCE_WITH_RESULTS - 1);
        assertFalse(session.isDone());
        session.tick(session.deadline());
        assertTrue(session.isDone());
        expect("[a succeeded]", session.unsent());
    }
}
