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
import org.junit.jupiter.api.Test;

class AttemptTest {
    private final List<String> heard = new ArrayList<>();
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
                Arrays.asList(broken, recording));
        Output output = new Output(null, "a", Samples.store(1 << 20));
        attempt = new Attempt(new Grant(Samples.grant("a", 1000, 0)), profile, output, Runnable::run);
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
