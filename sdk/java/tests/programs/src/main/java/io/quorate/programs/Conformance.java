package io.quorate.programs;

import io.quorate.Job;
import io.quorate.JobContext;
import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Duration;
import java.time.format.DateTimeFormatter;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;

/** The worker that the conformance suite drives. The suite's README says what it must do. */
public final class Conformance {
    private static final Path FOLDER = Paths.get(System.getenv("CONFORMANCE_DIR"));
    private static final long GATE_PERIOD = 20;

    private Conformance() {}

    public static void main(String[] args) {
        String group = System.getenv("CONFORMANCE_GROUP");
        QuorateWorker.builder(QuorateCluster.fromEnvironment(), group)
                .name(System.getenv("CONFORMANCE_NAME"))
                .slots(Integer.parseInt(System.getenv("CONFORMANCE_SLOTS")))
                .drain(Duration.ofMillis(Long.parseLong(System.getenv("CONFORMANCE_DRAIN_MS"))))
                .handler("act", Conformance::act)
                .declare(Job.named(group).every(Duration.ofHours(1)).handler(group, "act"))
                .start();
    }

    private static void act(JobContext context) throws IOException {
        note("start", context);
        String act = Objects.toString(context.param(), "");
        if (act.equals("fail") || act.equals("flaky") && context.attempt() < 3) {
            throw new IllegalStateException("broken on purpose");
        } else if (act.equals("context")) {
            describe(context);
        } else if (act.equals("wait")) {
            context.log("waiting");
            if (awaitGate(context)) {
                context.log("released");
                note("end", context);
            }
        } else if (act.equals("stubborn")) {
            boolean open = false;
            while (!open) {
                open = awaitGate(context);
            }
            note("end", context);
        } else if (act.equals("chatty")) {
            IntStream.range(0, 5000).forEach(number -> context.log("line " + number + " 对账"));
        } else if (act.equals("flood")) {
            String line = String.join("", Collections.nCopies(1023, "x"));
            IntStream.range(0, 4096).forEach(number -> context.log(line));
        } else if (act.equals("skip")) {
            context.skip("nothing to do");
        } else if (act.equals("local")) {
            String time = DateTimeFormatter.ISO_OFFSET_DATE_TIME.format(context.localTime());
            context.log(context.date() + " " + time + " " + context.timezone());
        } else if (act.equals("give")) {
            context.setResult(Arrays.asList(context.shardParam(), Integer.toString(context.attempt())));
        } else if (act.equals("echo")) {
            echo(context);
        }
    }

    private static void echo(JobContext context) {
        Map<String, Object> inputs = new HashMap<>();
        context.inputs().forEach((parent, given) -> {
            Map<String, Object> fields = new HashMap<>();
            fields.put("state", given.state().name().toLowerCase(Locale.ROOT));
            fields.put("results", given.results());
            inputs.put(parent, fields);
        });
        context.setResult(inputs);
    }

    /** False if it is interrupted first. */
    private static boolean awaitGate(JobContext context) throws IOException {
        try {
            while (!Files.exists(FOLDER.resolve(context.job() + ".open"))) {
                Thread.sleep(GATE_PERIOD);
            }
            return true;
        } catch (InterruptedException e) {
            note("stopped", context);
            return false;
        }
    }

    private static void describe(JobContext context) {
        BiConsumer<String, Object> log = (key, value) -> context.log(key + "=" + Objects.toString(value, ""));
        log.accept("job", context.job());
        log.accept("namespace", context.namespace());
        log.accept("run", context.run());
        log.accept("due_ms", context.dueTime().toEpochMilli());
        log.accept("shard", context.shard());
        log.accept("shards", context.shards());
        log.accept("param", context.shardParam());
        log.accept("attempt", context.attempt());
        log.accept("fence", context.fence());
        log.accept("worker", context.worker());
        log.accept("timer", context.timer());
        log.accept("payload", context.payload());
        log.accept("idempotency_key", context.idempotencyKey());
    }

    private static void note(String word, JobContext context) throws IOException {
        String line = String.format(Locale.ROOT, "%s %s %s %d %d %s\n",
                word, context.job(), context.run(), context.shard(), context.attempt(), context.worker());
        // A stream, since an interrupt would close a channel.
        try (OutputStream notes = new FileOutputStream(FOLDER.resolve("notes").toFile(), true)) {
            notes.write(line.getBytes(StandardCharsets.UTF_8));
        }
    }
}
