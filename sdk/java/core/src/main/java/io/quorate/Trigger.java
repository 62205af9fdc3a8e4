package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.time.Instant;
import java.util.Objects;
import java.util.UUID;

/** A request to run a job by hand. It is immutable: each method gives a changed copy. */
public final class Trigger {
    private final String job;
    private final JsonObject fields;
    private final String idempotencyKey;

    private Trigger(String job, JsonObject fields, String idempotencyKey) {
        this.job = job;
        this.fields = fields;
        this.idempotencyKey = idempotencyKey;
    }

    /** Runs this job now, even while it is paused. */
    public static Trigger of(String job) {
        return new Trigger(job, new JsonObject(), null);
    }

    /** What the handler gets as {@link JobContext#payload}, or null. */
    public Trigger payload(String text) {
        return with("payload", text == null ? null : new JsonPrimitive(text));
    }

    /** The due time that the run is for. It runs even if that time has run before. */
    public Trigger at(Instant time) {
        return with("at", new JsonPrimitive(time.toString()));
    }

    /** Runs the whole round: every job that {@code after} joins to this one, parents first. */
    public Trigger round() {
        return with("round", new JsonPrimitive(true));
    }

    /** If the job has been triggered with this key in the last 30 days, the client gives that run instead. */
    public Trigger idempotencyKey(String key) {
        return new Trigger(job, fields, Objects.requireNonNull(key, "idempotencyKey"));
    }

    /** Without a key of the caller's it gets a new one, so that sending it again makes no second run. */
    Request request() {
        String key = idempotencyKey == null ? UUID.randomUUID().toString() : idempotencyKey;
        return new Request("POST", "jobs", job, "trigger").header("Idempotency-Key", Request.encode(key)).body(fields);
    }

    private Trigger with(String field, JsonElement value) {
        JsonObject copy = fields.deepCopy();
        copy.add(field, value);
        return new Trigger(job, copy, idempotencyKey);
    }
}
