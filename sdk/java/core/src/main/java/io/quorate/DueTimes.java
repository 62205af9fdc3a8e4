package io.quorate;

import java.time.Instant;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Finds the two ends of a range of due times by bisection, since a long wait can span millions. It has no I/O. */
final class DueTimes {
    /** How many due times to ask for at once: two that have passed, and the next. */
    static final int PAGE = 3;

    private DueTimes() {}

    /**
     * In order, the first due time after {@code since}, the last two up to {@code now}, and those that follow on their
     * page. {@code pageAfter} gives the {@link #PAGE} due times after an instant, or all if there are fewer.
     */
    static List<Instant> ends(Function<Instant, List<Instant>> pageAfter, Instant since, Instant now) {
        List<Instant> first = pageAfter.apply(since);
        List<Instant> last = first;
        // At least two due times have passed since the low end, and fewer since the high one.
        long low = since.toEpochMilli();
        long high = now.toEpochMilli();
        while (passed(last, now) == PAGE && high - low > 1) {
            long middle = (low + high) / 2;
            List<Instant> page = pageAfter.apply(Instant.ofEpochMilli(middle));
            if (passed(page, now) < 2) {
                high = middle;
            } else {
                low = middle;
                last = page;
            }
        }
        return Stream.concat(first.stream().limit(1), last.stream()).distinct().collect(Collectors.toList());
    }

    static int passed(List<Instant> times, Instant now) {
        return (int) times.stream().filter(time -> !time.isAfter(now)).count();
    }
}
