package io.quorate.programs;

import io.quorate.JobContext;
import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentSkipListMap;

/**
 * Serves the handler {@code empty} of the group {@code bench}. Two seconds after each second of due time it prints
 * {@code DUE_MILLIS COUNT DOUBLED P99_LATE_MS}. Firings that come later than that get a further line for the same
 * second, so sum the counts. A doubled firing is one whose job, due time, timer and shard were seen within 20 seconds.
 */
public final class Bench {
    private static final int SLOTS = 10_000;
    private static final long PRINT_AFTER = 2000;
    private static final long FORGET_AFTER = 20_000;

    private final Map<Long, Second> seconds = new ConcurrentSkipListMap<>();

    /** The firings that were due in one second. */
    private static final class Second {
        private final Set<String> seen = new HashSet<>();
        private int[] lateness = new int[1024];
        private int count;
        private int doubled;

        synchronized void add(String firing, long late) {
            if (count == lateness.length) {
                lateness = Arrays.copyOf(lateness, 2 * count);
            }
            lateness[count++] = (int) late;
            doubled += seen.add(firing) ? 0 : 1;
        }

        synchronized void print(long due) {
            if (count > 0) {
                Arrays.sort(lateness, 0, count);
                int p99 = lateness[(int) Math.ceil(count * 0.99) - 1];
                System.out.println(due + " " + count + " " + doubled + " " + p99);
                count = 0;
                doubled = 0;
            }
        }
    }

    private Bench() {}

    public static void main(String[] args) throws InterruptedException {
        Bench bench = new Bench();
        QuorateWorker worker = QuorateWorker.builder(QuorateCluster.fromEnvironment(), "bench")
                .slots(SLOTS).handler("empty", bench::count).closeOnExit(false).start();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            worker.close();
            bench.seconds.forEach((due, second) -> second.print(due));
        }));
        while (true) {
            // In the middle of a second, away from the firings at its start.
            Thread.sleep(1000 - (System.currentTimeMillis() + 500) % 1000);
            bench.print(System.currentTimeMillis());
        }
    }

    private void count(JobContext context) {
        long due = context.dueTime().toEpochMilli();
        long late = System.currentTimeMillis() - due;
        seconds.computeIfAbsent(due - due % 1000, second -> new Second()).add(context.idempotencyKey(), late);
    }

    private void print(long now) {
        seconds.forEach((due, second) -> {
            if (due + PRINT_AFTER <= now) {
                // Removed first, so that what is added while it prints is not lost with it.
                if (due + FORGET_AFTER <= now) {
                    seconds.remove(due);
                }
                second.print(due);
            }
        });
    }
}
