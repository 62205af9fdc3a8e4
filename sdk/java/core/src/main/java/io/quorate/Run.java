package io.quorate;

import com.google.gson.JsonObject;
import java.time.Instant;

/** One due time of a job, as it stood when it was read. */
public final class Run {
    /** How far a run has got. */
    public enum State { PENDING, RUNNING, SUCCEEDED, FAILED, LOST, CANCELLED, SKIPPED }

    private final JsonObject fields;
    private final String id;
    private final Instant dueTime;
    private final State state;

    Run(JsonObject run) {
        fields = run;
        id = Json.required(run, "id").getAsString();
        dueTime = Json.instant(Json.required(run, "scheduled_at"));
        state = Json.constant(run, "state", State.class);
    }

    /** Its id. */
    public String id() {
        return id;
    }

    /** Its job's name. */
    public String job() {
        return Json.text(fields, "job");
    }

    /** When it was due. */
    public Instant dueTime() {
        return dueTime;
    }

    /** How far it has got. */
    public State state() {
        return state;
    }

    /** Whether every shard has ended. */
    public boolean isFinished() {
        return state != State.PENDING && state != State.RUNNING;
    }

    /** A code such as {@code overlap}, {@code timeout}, {@code parent} or {@code bad_result}, or null. */
    public String reason() {
        return Json.text(fields, "reason");
    }

    /** All of it, with its shards and attempts, as the API has it. */
    public String toJson() {
        return fields.toString();
    }

    @Override
    public String toString() {
        return "Run " + id + " of " + job() + ": " + Json.word(state);
    }
}
