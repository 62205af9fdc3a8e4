package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Instant;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class DueTimesTest {
    private static final long WEEK = 604_800_000;

    private int requests;

    private static List<Instant> times(long... millis) {
        return LongStream.of(millis).mapToObj(Instant::ofEpochMilli).collect(Collectors.toList());
    }

    /** Of a job that is due every 100 ms up to its end. */
    private List<Instant> ends(long end, long now) {
        return DueTimes.ends(after -> {
            requests++;
            return times(LongStream.rangeClosed(1, DueTimes.PAGE).map(n -> (after.toEpochMilli() / 100 + n) * 100)
                    .filter(time -> time <= end).toArray());
        }, Instant.EPOCH, Instant.ofEpochMilli(now));
    }

    @Test
    void aWeekOfDueTimesTakesAFewRequests() {
        assertEquals(times(100, WEEK - 100, WEEK, WEEK + 100), ends(Long.MAX_VALUE, WEEK + 50));
        assertTrue(requests <= 31, requests + " requests");
    }

    @Test
    void itFindsTheLastTwoWhereverNowFalls() {
        for (long now = 300; now < 2000; now++) {
            long last = now / 100 * 100;
            assertEquals(times(100, last - 100, last, last + 100), ends(WEEK, now));
        }
    }

    @Test
    void aShortWaitTakesOneRequest() {
        assertEquals(times(100, 200, 300), ends(WEEK, 250));
        assertEquals(1, requests);
    }

    @Test
    void aScheduleThatHasEndedHasNoNextTime() {
        assertEquals(times(100, 4900, 5000), ends(5000, WEEK));
        assertEquals(times(), ends(0, WEEK));
    }
}
