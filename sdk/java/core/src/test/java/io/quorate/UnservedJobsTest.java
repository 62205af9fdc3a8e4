package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

class UnservedJobsTest {
    private static final JsonObject JOB =
            json("{name: j, namespace: live, description: 'mark x', handler: {group: g, name: h}, status: {}}");

    private final UnservedJobs unserved =
            new UnservedJobs("g", "mark", 100, (old, own) -> false, (old, own) -> false);

    private static JsonObject json(String text) {
        return JsonParser.parseString(text).getAsJsonObject();
    }

    private boolean pauses(long now, String... workers) {
        return pauses(JOB, now, workers);
    }

    private boolean pauses(JsonObject job, long now, String... workers) {
        return !unserved.toPause(Collections.singletonList(job),
                Arrays.stream(workers).map(UnservedJobsTest::json).collect(Collectors.toList()), now,
                Instant.ofEpochMilli(now)).isEmpty();
    }

    @Test
    void aJobThatWaitsIsWatchedSoThatAWithdrawnCanarysWaitEnds() {
        JsonObject job = JOB.deepCopy();
        job.addProperty("paused", true);
        job.add("status", json("{paused_by: 'app (" + PauseReason.waitingFor(Arrays.asList("old")) + ")'}"));
        assertTrue(UnservedJobs.dependsOnOthers(job, Collections.emptySet()));
        job.add("status", json("{paused_by: 'app (" + PauseReason.UNSERVED + ")'}"));
        assertFalse(UnservedJobs.dependsOnOthers(job, Collections.emptySet()));
    }

    @Test
    void theWaitBeginsNoEarlierThanTheJobsStart() {
        JsonObject job = JOB.deepCopy();
        job.addProperty("start", "1970-01-01T00:00:01Z");
        for (long now : new long[] {0, 999, 1000, 1099}) {
            assertFalse(pauses(job, now));
        }
        assertTrue(pauses(job, 1100));
    }

    @Test
    void onlyAPersonsPauseOfAnOwnJobIsWarnedOf() {
        JsonObject job = JOB.deepCopy();
        assertFalse(UnservedJobs.staysPaused(job, Collections.singleton("h")));
        job.addProperty("paused", true);
        job.getAsJsonObject("status").addProperty("paused_by", "ops");
        assertTrue(UnservedJobs.staysPaused(job, Collections.singleton("h")));
        assertFalse(UnservedJobs.staysPaused(job, Collections.singleton("other")));
        job.getAsJsonObject("status").addProperty("paused_by", "shop (" + PauseReason.UNSERVED + ")");
        assertFalse(UnservedJobs.staysPaused(job, Collections.singleton("h")));
    }

    @Test
    void aResumeGoesBackToTheHandlersReturnButNotThroughAnOutage() {
        Instant time = Instant.ofEpochSecond(10_000);
        assertEquals(time.minusSeconds(3), UnservedJobs.resumeFrom(2990, time));
        assertEquals(time.minusSeconds(35), UnservedJobs.resumeFrom(3_600_000, time));
    }

    @Test
    void theWaitStartsAgainWheneverAWorkerIsSeenOrTheClusterWasAway() {
        assertFalse(pauses(0));
        assertFalse(pauses(100, "{group: g, state: draining, handlers: [h]}"));
        assertFalse(pauses(150));
        unserved.reset();
        assertFalse(pauses(250));
        assertFalse(pauses(349));
        assertTrue(pauses(350));
    }

    @Test
    void aWorkerThatCannotRunTheJobDoesNotCount() {
        String[] useless = {
            "{group: g, state: down, handlers: [h]}", "{group: other, state: up, handlers: [h]}",
            "{group: g, state: up, handlers: [other]}", "{group: g, namespace: test, state: up, handlers: [h]}",
        };
        assertFalse(pauses(0, useless));
        assertTrue(pauses(100, useless));
    }

    @Test
    void itCoversOnlyTheMarkedJobsOfItsGroup() {
        assertTrue(unserved.covers(JOB));
        assertFalse(unserved.covers(json("{description: 'mark x', handler: {group: other, name: h}}")));
        assertFalse(unserved.covers(json("{description: 'a mark', handler: {group: g, name: h}}")));
        assertFalse(unserved.covers(json("{description: 'mark x', shell: 'true'}")));
    }
}
