package io.quorate;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.time.DateTimeException;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.util.Collections;
import java.util.Map;
import java.util.function.Consumer;

/** One call of a handler: its context, its stop signal and its report. */
final class Attempt implements JobContext {
    /** How long a handler gets to obey its stop. */
    static final long TIME_TO_STOP = 5000;
    /** Of the results of all the shards of one run. */
    static final int RESULT_BYTES = 1 << 20;
    private static final int LONGEST_SUMMARY = 500;

    private final Grant grant;
    private final Profile profile;
    private final Output output;
    private final InputsCache cache;
    private final Consumer<Runnable> background;
    /** Not this object, which a handler could lock. */
    private final Object lock = new Object();
    private volatile StopReason stopReason;
    private volatile Map<String, Results> inputs;
    private volatile byte[] result;
    private volatile boolean skipped;
    private long stoppedAt;
    private volatile Thread thread;
    private volatile boolean returned;

    Attempt(Grant grant, Profile profile, Output output, InputsCache cache, Consumer<Runnable> background) {
        this.grant = grant;
        this.profile = profile;
        this.output = output;
        this.cache = cache;
        this.background = background;
    }

    /** Runs the handler on this thread. Null means that it never began, and may be run elsewhere. */
    Report make() {
        synchronized (lock) {
            if (stopReason != null) {
                // Given back, an attempt with a tiny timeout would be offered for ever.
                return stopReason == StopReason.TIMEOUT ? output.report(Json.word(stopReason), 0, null) : null;
            }
            thread = Thread.currentThread();
        }
        long started = Threads.now();
        tell(listener -> listener.onStart(this));
        Throwable error = isStopped() ? null : call();
        synchronized (lock) {
            returned = true;
            Thread.interrupted();
        }
        Outcome outcome = new Outcome(error, stopReason, skipped, Duration.ofMillis(Threads.now() - started));
        if (error != null && stopReason == null) {
            safely("Cannot log a handler's error", () -> record(error));
        }
        tell(listener -> listener.onComplete(this, outcome));
        return output.report(outcome.toString(), outcome.elapsed().toMillis(), outcome.succeeded() ? result : null);
    }

    /** It does nothing once the handler has returned, so the thread's next attempt is never interrupted. */
    void stop(StopReason reason) {
        synchronized (lock) {
            if (returned) {
                return;
            }
            stopReason = reason;
            stoppedAt = Threads.now();
            if (thread == null) {
                return;
            }
            thread.interrupt();
        }
        if (!profile.listeners.isEmpty()) {
            background.accept(() -> tell(listener -> listener.onStop(this, reason)));
        }
    }

    /** Warns of a handler that has ignored its stop. False means that it still has time, so ask again. */
    boolean checkStop(long now) {
        Thread stubborn;
        synchronized (lock) {
            if (returned || thread == null) {
                return true;
            }
            if (now - stoppedAt < TIME_TO_STOP) {
                return false;
            }
            stubborn = thread;
        }
        String trouble = "was told to stop (" + Json.word(stopReason) + ") " + TIME_TO_STOP / 1000
                + " s ago, and has not returned. It keeps its slot, and its shard waits";
        log("quorate: the handler " + trouble);
        StringBuilder warning = new StringBuilder(this + ", " + trouble);
        for (StackTraceElement frame : stubborn.getStackTrace()) {
            warning.append("\n\tat ").append(frame);
        }
        Log.warning(warning.toString());
        return true;
    }

    private Throwable call() {
        try {
            JobHandler handler = grant.handler == null ? null : profile.handlers.get(grant.handler);
            if (handler == null) {
                return new IllegalStateException("worker " + profile.name + " has no handler " + grant.handler);
            }
            handler.handle(this);
            return null;
        } catch (Throwable e) {
            return e;
        }
    }

    private void record(Throwable error) {
        StringWriter trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        // A run keeps only the end of its output, so the message comes again after the trace.
        String summary = error.toString();
        log(trace + "Failed: " + summary.substring(0, Math.min(summary.length(), LONGEST_SUMMARY)));
        Log.error(this + " failed", error);
    }

    private void tell(Consumer<AttemptListener> event) {
        for (AttemptListener listener : profile.listeners) {
            safely("A listener failed", () -> event.accept(listener));
        }
    }

    /** Whatever an application's code throws, the attempt must be reported. */
    private static void safely(String failure, Runnable action) {
        try {
            action.run();
        } catch (Throwable e) {
            Log.error(failure, e);
        }
    }

    @Override
    public String job() {
        return grant.job;
    }

    @Override
    public String namespace() {
        return grant.namespace;
    }

    @Override
    public String run() {
        return grant.run;
    }

    @Override
    public Instant dueTime() {
        return Instant.ofEpochMilli(grant.due);
    }

    @Override
    public OffsetDateTime localTime() {
        if (grant.localTime == null || grant.localTime.isEmpty()) {
            throw new IllegalStateException("the cluster did not give the job's zone; upgrade its nodes");
        }
        return OffsetDateTime.parse(grant.localTime);
    }

    @Override
    public ZoneId timezone() {
        ZoneId offset = localTime().getOffset();
        try {
            return ZoneId.of(grant.timezone);
        } catch (DateTimeException e) {
            return offset;
        }
    }

    @Override
    public int shard() {
        return grant.shard;
    }

    @Override
    public int shards() {
        return grant.shards;
    }

    @Override
    public String shardParam() {
        return grant.shardParam;
    }

    @Override
    public String param() {
        return grant.param;
    }

    @Override
    public int attempt() {
        return grant.attempt;
    }

    @Override
    public long fence() {
        return grant.fence;
    }

    @Override
    public String idempotencyKey() {
        return grant.idempotencyKey;
    }

    @Override
    public String worker() {
        return profile.name;
    }

    @Override
    public String timer() {
        return grant.timer;
    }

    @Override
    public long timerVersion() {
        return grant.timerVersion;
    }

    @Override
    public String payload() {
        return grant.payload;
    }

    @Override
    public boolean isManual() {
        return grant.manual;
    }

    @Override
    public Map<String, Results> inputs() {
        if (grant.inputs == null) {
            return Collections.emptyMap();
        }
        if (inputs == null) {
            inputs = cache.get(grant.run, grant.inputs, this::isStopped);
        }
        return inputs;
    }

    @Override
    public void setResultJson(String json) {
        byte[] bytes = json.getBytes(StandardCharsets.UTF_8);
        if (bytes.length > RESULT_BYTES) {
            throw new IllegalArgumentException(
                    "the result has " + bytes.length + " bytes of JSON, and the limit is " + RESULT_BYTES);
        }
        result = bytes;
    }

    @Override
    public void skip(String why) {
        JobContext.super.skip(why);
        skipped = true;
    }

    @Override
    public StopReason stopReason() {
        return stopReason;
    }

    @Override
    public void log(String line) {
        // Neither a stop nor a report may wait for the uploads.
        output.write((line + "\n").getBytes(StandardCharsets.UTF_8), Thread.currentThread() == thread,
                () -> !returned && !isStopped());
    }

    @Override
    public String toString() {
        return "Attempt " + grant.attempt + " at shard " + grant.shard + " of job " + grant.job + ", run " + grant.run;
    }
}
