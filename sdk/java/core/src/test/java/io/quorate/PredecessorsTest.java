package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

class PredecessorsTest {
    private static final Job OWN = job("a.run", "@daily");
    private static final Job OLD = job("a.run-2", "@daily");

    private static Job job(String name, String cron) {
        return Job.named(name).cron(cron, "spring").description("Tasks.run").handler("g", name);
    }

    private final Predecessors predecessors = new Predecessors(Collections.singletonList(OWN), (old, own) -> true,
            (old, own) -> old.description().equals(own.description()));

    @Test
    void aRemovedSiblingIsActiveAndHasTheSameCode() {
        List<Job> stored = Arrays.asList(OWN, OLD, job("a.run-3", "@daily").paused(true),
                job("b.run", "@daily").description("Other.run"));
        assertEquals(Collections.singletonList(OLD), predecessors.removedSiblings(OWN, stored));
    }

    @Test
    void theSameCodeWithOtherParametersIsOtherWork() {
        assertTrue(predecessors.sameWork(OLD.cron("@hourly"), OWN));
        assertFalse(predecessors.sameWork(OLD.param("south"), OWN));
        assertFalse(predecessors.sameWork(OLD.shards("south"), OWN));
    }

    private static List<JsonObject> runs(String... times) {
        return Arrays.stream(times).map(time -> JsonParser.parseString(
                "{cause: schedule, state: succeeded, scheduled_at: '2027-01-" + time + ":00Z'}").getAsJsonObject())
                .collect(Collectors.toList());
    }

    @Test
    void onlyALaterRunOfAJobThatIsAboutAsRareStandsInForADueTime() {
        Instant due = Instant.parse("2027-01-05T02:00:00Z");
        Duration day = Duration.ofDays(1);
        assertTrue(Predecessors.standsIn(runs("05T02:05", "04T02:05"), due, day));
        assertFalse(Predecessors.standsIn(runs("05T01:55", "04T01:55"), due, day));
        assertFalse(Predecessors.standsIn(runs("05T02:05", "05T02:00"), due, day));
        assertFalse(Predecessors.standsIn(runs(), due, day));
    }

    @Test
    void aDueTimeThatTheHandlerSkippedIsHandled() {
        List<JsonObject> runs = runs("05T02:00");
        runs.get(0).addProperty("state", "skipped");
        runs.get(0).addProperty("reason", "declined");
        assertTrue(Predecessors.lastHandled(runs).isPresent());
    }
}
