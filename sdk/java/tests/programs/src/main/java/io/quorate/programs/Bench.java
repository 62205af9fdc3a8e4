package io.quorate.programs;

import io.quorate.JobContext;
import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import java.nio.charset.StandardCharsets;

/** The benchmark's worker. {@code bench/src/handlers.rs} says what it prints. */
public final class Bench {
    private static final StringBuilder LINES = new StringBuilder();

    private Bench() {}

    public static void main(String[] args) throws InterruptedException {
        QuorateWorker.builder(QuorateCluster.fromEnvironment(), "bench")
                .slots(10_000).handler("empty", Bench::note).start();
        while (true) {
            Thread.sleep(100);
            byte[] lines = take().getBytes(StandardCharsets.UTF_8);
            System.out.write(lines, 0, lines.length);
            System.out.flush();
        }
    }

    private static synchronized void note(JobContext context) {
        LINES.append(context.job()).append(' ').append(context.dueTime().toEpochMilli()).append(' ')
                .append(System.currentTimeMillis()).append('\n');
    }

    private static synchronized String take() {
        String lines = LINES.toString();
        LINES.setLength(0);
        return lines;
    }
}
