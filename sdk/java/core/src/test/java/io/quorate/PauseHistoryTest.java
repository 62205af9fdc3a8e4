package io.quorate;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import org.junit.jupiter.api.Test;

class PauseHistoryTest {
    private static final String WAIT = "app (" + PauseReason.waitingFor(Collections.singletonList("other")) + ")";
    private static final String UNSERVED = "app (" + PauseReason.UNSERVED + ")";
    private static final String WORKER = "app (" + PauseReason.SERVED_AGAIN + ")";
    private static final PauseHistory ACTIVE = history(change(0, "created", "app"));

    private static JsonObject change(long second, String what, String by) {
        JsonObject change = new JsonObject();
        change.addProperty("at", Instant.ofEpochSecond(second).toString());
        change.addProperty("what", what);
        change.addProperty("by", by);
        return change;
    }

    private static PauseHistory history(JsonObject... newestFirst) {
        return new PauseHistory(Job.fromJson("{name: j, status: {created_at: '1970-01-01T00:00:00Z'}}"),
                Arrays.asList(newestFirst));
    }

    @Test
    void aPersonsResumeCountsOnlyIfItEndedAWait() {
        JsonObject resumed = change(5, "resumed", "ops");
        assertTrue(history(change(9, "paused", UNSERVED), resumed, change(3, "edited", "app"),
                change(1, "created", WAIT)).ranBeside(ACTIVE, false));
        assertFalse(history(resumed, change(1, "paused", "ops")).ranBeside(ACTIVE, true));
    }

    @Test
    void aTakeoverIsNoRunBesideThePredecessor() {
        PauseHistory successor = history(change(5, "resumed", WORKER), change(1, "created", WAIT));
        assertFalse(successor.ranBeside(history(change(5, "paused", UNSERVED), change(0, "created", "app")),
                true));
        assertFalse(successor.ranBeside(history(change(2, "created", WAIT)), true));
    }

    @Test
    void aJobThatRanForLongerThanChangesAreKeptStillCounts() {
        JsonObject paused = change(5, "paused", UNSERVED);
        PauseHistory old = new PauseHistory(Job.fromJson("{name: j, status: {last_run: {}}}"), Arrays.asList(paused));
        assertTrue(old.ranBeside(history(), true));
        assertFalse(old.ranBeside(history(change(5, "resumed", WORKER), change(1, "created", WAIT)), true));
        // A canary that only ever waited has no run.
        assertFalse(history(paused).ranBeside(ACTIVE, true));
    }

    @Test
    void aWorkersResumeOutlastsTheChangesThatTheClusterDrops() {
        PauseHistory returned = history(change(5, "resumed", WORKER));
        assertTrue(returned.ranBeside(history(), true));
        assertTrue(returned.ranBeside(history(change(9, "paused", UNSERVED)), true));
        assertFalse(returned.ranBeside(history(change(9, "paused", WAIT)), true));
        assertFalse(returned.ranBeside(ACTIVE, false));
    }
}
