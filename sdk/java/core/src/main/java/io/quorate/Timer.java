package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.time.Duration;
import java.time.Instant;
import java.util.Objects;

/** A keyed due time of a job, or a series of them. It is immutable: each method gives a changed copy. */
public final class Timer {
    private final JsonObject fields;

    private Timer(JsonObject fields) {
        this.fields = fields;
    }

    /** Putting a key again moves its timer. The same key and time again changes nothing. A past time fires now. */
    public static Timer at(String key, Instant time) {
        return new Timer(new JsonObject()).with("key", key).with("at", time.toString());
    }

    /** One that recurs until it is cancelled or expires. The expression's shape gives its dialect. */
    public static Timer cron(String key, String expression) {
        return new Timer(new JsonObject()).with("key", key).with("cron", expression);
    }

    /** The same, in the dialect {@code unix}, {@code quartz} or {@code spring}. */
    public static Timer cron(String key, String expression, String dialect) {
        return cron(key, expression).with("dialect", dialect);
    }

    /** For one that recurs: an IANA name or an offset. The default is the job's zone. */
    public Timer timezone(String zone) {
        return with("timezone", zone);
    }

    /** What the handler gets as {@link JobContext#payload}. */
    public Timer payload(String text) {
        return with("payload", text);
    }

    /** When it is too late to start. For one that recurs, its end. */
    public Timer expires(Instant time) {
        return with("expires", time.toString());
    }

    /** It is too late to start this long after its time. One that recurs cannot have this. */
    public Timer expiresAfter(Duration time) {
        return with("expires", Job.duration(time));
    }

    /** A put with an older version than the timer has changes nothing. */
    public Timer version(long version) {
        return with("version", new JsonPrimitive(version));
    }

    String key() {
        return Json.text(fields, "key");
    }

    JsonObject fields() {
        return fields;
    }

    private Timer with(String field, String value) {
        return with(field, new JsonPrimitive(Objects.requireNonNull(value, field)));
    }

    private Timer with(String field, JsonElement value) {
        JsonObject copy = fields.deepCopy();
        copy.add(field, value);
        return new Timer(copy);
    }

    @Override
    public String toString() {
        return "Timer " + key() + " at " + Json.text(fields, fields.has("cron") ? "cron" : "at");
    }
}
