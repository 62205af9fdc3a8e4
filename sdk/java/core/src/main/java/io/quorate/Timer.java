package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.time.Instant;
import java.util.Objects;

/** A keyed, one-shot due time of a job. It is immutable: each method gives a changed copy. */
public final class Timer {
    private final JsonObject fields;

    private Timer(JsonObject fields) {
        this.fields = fields;
    }

    /** Putting a key again moves its timer. The same key and time again changes nothing. A past time fires now. */
    public static Timer at(String key, Instant time) {
        return new Timer(new JsonObject()).with("key", new JsonPrimitive(Objects.requireNonNull(key, "key")))
                .with("at", new JsonPrimitive(time.toString()));
    }

    /** What the handler gets as {@link JobContext#payload}. */
    public Timer payload(String text) {
        return with("payload", new JsonPrimitive(Objects.requireNonNull(text, "payload")));
    }

    /** When it is too late to start. */
    public Timer expires(Instant time) {
        return with("expires", new JsonPrimitive(time.toString()));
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

    private Timer with(String field, JsonElement value) {
        JsonObject copy = fields.deepCopy();
        copy.add(field, value);
        return new Timer(copy);
    }

    @Override
    public String toString() {
        return "Timer " + key() + " at " + Json.text(fields, "at");
    }
}
