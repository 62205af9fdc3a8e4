package io.quorate;

import java.time.Duration;

/** How an attempt ended. */
public final class Outcome {
    private final Throwable error;
    private final StopReason stopReason;
    private final Duration elapsed;

    Outcome(Throwable error, StopReason stopReason, Duration elapsed) {
        this.error = error;
        this.stopReason = stopReason;
        this.elapsed = elapsed;
    }

    /** The handler returned, and had not been told to stop. */
    public boolean succeeded() {
        return error == null && stopReason == null;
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

    /** The result in the protocol's words: {@code succeeded}, {@code error}, or the reason for its stop. */
    @Override
    public String toString() {
        if (stopReason != null) {
            return Json.word(stopReason);
        }
        return error == null ? "succeeded" : "error";
    }
}
