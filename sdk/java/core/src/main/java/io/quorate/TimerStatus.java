package io.quorate;

import com.google.gson.JsonObject;
import java.time.Instant;

/** A timer as it stands in the cluster. */
public final class TimerStatus {
    /**
     * A timer is pending until a worker claims its run, or for as long as it recurs. A cancelled or expired one runs
     * no more.
     */
    public enum State { PENDING, FIRED, CANCELLED, EXPIRED }

    private final String key;
    private final Instant at;
    private final String cron;
    private final String timezone;
    private final String payload;
    private final long version;
    private final State state;
    private final String run;

    TimerStatus(JsonObject timer) {
        key = Json.required(timer, "key").getAsString();
        at = Json.instant(Json.required(timer, "at"));
        cron = Json.text(timer, "cron");
        timezone = Json.text(timer, "timezone");
        payload = Json.text(timer, "payload");
        version = Json.optional(timer, "version", Json::unsigned, 0L);
        state = Json.constant(timer, "state", State.class);
        run = Json.text(timer, "run");
    }

    /** Its key. */
    public String key() {
        return key;
    }

    /** When it is next due. */
    public Instant at() {
        return at;
    }

    /** The expression by which it recurs, or null. */
    public String cron() {
        return cron;
    }

    /** The zone in which it recurs, or null. */
    public String timezone() {
        return timezone;
    }

    /** Its payload, or null. */
    public String payload() {
        return payload;
    }

    /** Its version, or 0. */
    public long version() {
        return version;
    }

    /** Whether it has fired. */
    public State state() {
        return state;
    }

    /** The id of the run that it made, or null. */
    public String run() {
        return run;
    }

    @Override
    public String toString() {
        return "Timer " + key + " at " + at + ": " + Json.word(state);
    }
}
