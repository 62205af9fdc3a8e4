package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.logging.Logger;
import org.junit.jupiter.api.Test;

class AttemptTest {
    private final List<String> heard = new ArrayList<>();
    private final JsonObject grant = Samples.grant("a", 1000, 0);
    private Attempt attempt;

    private void prepare(JobHandler handler) {
        AttemptListener broken = new AttemptListener() {
            @Override
            public void onComplete(JobContext context, Outcome outcome) {
                attempt.stop(StopReason.TIMEOUT);
                throw new AssertionError("a listener's fault");
            }
        };
        AttemptListener recording = new AttemptListener() {
            @Override
            public void onStart(JobContext context) {
                heard.add("start");
            }

            @Override
            public void onComplete(JobContext context, Outcome outcome) {
                heard.add("complete " + outcome);
            }

            @Override
            public void onStop(JobContext context, StopReason reason) {
                heard.add("stop " + reason);
            }
        };
        Profile profile = new Profile("w", "g", 1, Collections.singletonMap("h", handler), Collections.emptyMap(),
                Collections.emptyMap(), Arrays.asList(broken, recording));
        Output output = new Output(null, "a", Samples.store(1 << 20));
        attempt = new Attempt(new Grant(grant), profile, output, null, Runnable::run);
    }

    @Test
    void aStopAfterTheHandlerHasReturnedChangesNothing() {
        prepare(context -> {});
        assertEquals("succeeded", attempt.make().result);
        assertEquals("[start, complete succeeded]", heard.toString());
        assertFalse(Thread.interrupted());
    }

    @Test
    void aStoppedHandlerIsInterruptedAndReportedWithTheReasonHoweverItEnds() {
        prepare(context -> {
            attempt.stop(StopReason.CANCELLED);
            heard.add(Thread.currentThread().isInterrupted() + " " + context.stopReason());
        });
        assertEquals("cancelled", attempt.make().result);
        assertEquals("[start, stop CANCELLED, true CANCELLED, complete cancelled]", heard.toString());
        assertFalse(Thread.interrupted());
    }

    @Test
    void aHandlerThatIgnoresItsStopIsLoggedWithItsStackOnceItsTimeIsUp() {
        List<String> logged = new ArrayList<>();
        Logger logger = Logger.getLogger("io.quorate");
        logger.setFilter(line -> !logged.add(line.getLevel() + " " + line.getMessage()));
        prepare(context -> {
            long before = Threads.now();
            attempt.stop(StopReason.TIMEOUT);
            heard.add("early " + attempt.checkStop(before + Attempt.TIME_TO_STOP - 1) + " " + logged.size());
            heard.add("late " + attempt.checkStop(Threads.now() + Attempt.TIME_TO_STOP) + " " + logged.size());
        });
        JsonObject report = attempt.make().toJson();
        assertTrue(attempt.checkStop(Long.MAX_VALUE));
        logger.setFilter(null);
        assertEquals("[start, stop TIMEOUT, early false 0, late true 1, complete timeout]", heard.toString());
        String warning = logged.get(0);
        assertTrue(warning.startsWith("WARNING Attempt") && warning.contains("at io.quorate.AttemptTest"), warning);
        assertEquals(1, logged.stream().filter(line -> line.startsWith("WARNING")).count());
        String tail = new String(Base64.getDecoder().decode(Json.text(report, "tail")), StandardCharsets.UTF_8);
        assertTrue(tail.startsWith("quorate: the handler was told to stop (timeout) 5 s ago"), tail);
    }

    @Test
    void onlyASuccessReportsItsResult() {
        prepare(context -> context.setResult(1));
        assertEquals("MQ==", Json.text(attempt.make().toJson(), "value"));
        prepare(context -> {
            context.setResult(1);
            context.setResult(new int[Attempt.RESULT_BYTES / 2]);
        });
        JsonObject report = attempt.make().toJson();
        assertEquals("error", Json.text(report, "result"));
        assertFalse(report.has("value"));
    }

    @Test
    void aSkipIsReportedWithoutAResultUnlessTheHandlerThrows() {
        JobHandler skipping = context -> {
            context.setResult(1);
            context.skip("a holiday");
        };
        prepare(skipping);
        JsonObject report = attempt.make().toJson();
        assertEquals("skipped", Json.text(report, "result"));
        assertFalse(report.has("value"));
        prepare(context -> {
            context.skip("a holiday");
            throw new IllegalStateException("and then a fault");
        });
        assertEquals("error", attempt.make().result);
    }

    @Test
    void aZoneThatTheJvmLacksIsItsOffset() {
        grant.addProperty("timezone", "Asia/Newtown");
        grant.addProperty("local_time", "2027-01-05T02:00:00+08:00");
        prepare(context -> {});
        assertEquals("2027-01-05 +08:00", attempt.date() + " " + attempt.timezone());
    }

    @Test
    void oneThatIsStoppedFirstNeverBegins() {
        prepare(context -> heard.add("ran"));
        attempt.stop(StopReason.WORKER_LOST);
        assertNull(attempt.make());
        assertEquals("[]", heard.toString());
    }

    @Test
    void theTailEndsWithTheErrorHoweverLongItsTrace() {
        prepare(context -> {
            throw new StackOverflowError("too deep");
        });
        JsonObject report = attempt.make().toJson();
        String tail = new String(Base64.getDecoder().decode(Json.text(report, "tail")), StandardCharsets.UTF_8);
        assertEquals("error", Json.text(report, "result"));
        assertTrue(tail.endsWith("Failed: java.lang.StackOverflowError: too deep\n"), tail);
    }
}
