package io.quorate;

import java.time.Duration;

/** How an attempt ended. */
public final class Outcome {
    private final Throwable error;
    private final StopReason stopReason;
    private final boolean skipped;
    private final Duration elapsed;

    Outcome(Throwable error, StopReason stopReason, boolean skipped, Duration elapsed) {
        this.error = error;
        this.stopReason = stopReason;
        this.skipped = skipped && error == null && stopReason == null;
        this.elapsed = elapsed;
    }

    /** The handler returned, had not skipped its work, and had not been told to stop. */
    public boolean succeeded() {
        return error == null && stopReason == null && !skipped;
    }

    /** The handler called {@link JobContext#skip} and returned, and had not been told to stop. */
    public boolean skipped() {
        return skipped;
    }

    /** What the handler threw, or null. */
    public Throwable error() {
        return error;
    }

    /** Why it was told to stop, or null. */
    public StopReason stopReason() {
        return stopReason;
    }

    /** How long it ran. */
    public Duration elapsed() {
        return elapsed;
    }

    /** In the protocol's words: {@code succeeded}, {@code skipped}, {@code error}, or the reason for its stop. */
    @Override
    public String toString() {
        if (stopReason != null) {
            return Json.word(stopReason);
        }
        if (skipped) {
            return "skipped";
        }
        return error == null ? "succeeded" : "error";
    }
}
