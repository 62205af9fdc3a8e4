package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.gson.JsonPrimitive;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.Objects;

/**
 * A job's definition. It is immutable: each method that sets a field gives a changed copy. The fields are those of a
 * job file, and the cluster checks them. Setting a trigger or an action replaces the one before.
 */
public final class Job {
    private static final String[] TRIGGERS = {"cron", "every", "delay", "at", "after"};
    private static final String[] ACTIONS = {"handler", "http", "shell", "command"};

    private final JsonObject fields;

    Job(JsonObject fields) {
        this.fields = fields;
    }

    /** A job with no trigger, which runs by hand or by its timers. */
    public static Job named(String name) {
        return new Job(new JsonObject()).with("name", name);
    }

    /** A job in the API's JSON, for the fields that have no method here. */
    public static Job fromJson(String json) {
        try {
            JsonObject fields = JsonParser.parseString(json).getAsJsonObject();
            Json.required(fields, "name");
            return new Job(fields);
        } catch (JsonParseException | IllegalStateException e) {
            throw new IllegalArgumentException("that is not a job in JSON: " + e.getMessage(), e);
        }
    }

    /** Its name. */
    public String name() {
        return Json.text(fields, "name");
    }

    /** Of a job that was read: whether it is paused. */
    public boolean isPaused() {
        return Json.optional(fields, "paused", JsonElement::getAsBoolean, false);
    }

    /** Of a job that was read: its revision, which rises with each edit. */
    public long revision() {
        return Json.optional(fields, "revision", JsonElement::getAsLong, 0L);
    }

    /** Of a job that was read: its next due time, or null. */
    public Instant nextAt() {
        return Json.optional(fields, "next_at", Json::instant, null);
    }

    /** Its description, or null. */
    public String description() {
        return Json.text(fields, "description");
    }

    /** A note for people. */
    public Job description(String text) {
        return with("description", text);
    }

    /** Trigger: a cron expression of 5, 6 or 7 fields, whose shape gives its dialect. */
    public Job cron(String expression) {
        return untriggered().with("cron", expression);
    }

    /** Trigger: a cron expression in the dialect {@code unix}, {@code quartz} or {@code spring}. */
    public Job cron(String expression, String dialect) {
        return cron(expression).with("dialect", dialect);
    }

    /** Trigger: each multiple of this since {@code start}, or the Unix epoch. */
    public Job every(Duration interval) {
        return untriggered().with("every", interval);
    }

    /** Trigger: this long after the last run ends. */
    public Job delay(Duration pause) {
        return untriggered().with("delay", pause);
    }

    /** Trigger: once. */
    public Job at(Instant time) {
        return untriggered().with("at", time.toString());
    }

    /** Trigger: once in each round, when these jobs' runs of that round have ended as {@link #when} asks. */
    public Job after(String... jobs) {
        return without(TRIGGERS).without("dialect").with("after", Json.array(Arrays.asList(jobs), JsonPrimitive::new));
    }

    /** How its parents must have ended for it to run. */
    public Job when(When when) {
        return with("when", Json.word(when));
    }

    /** No due time is earlier. */
    public Job start(Instant time) {
        return with("start", time.toString());
    }

    /** No due time is later. */
    public Job end(Instant time) {
        return with("end", time.toString());
    }

    /** An IANA name or an offset. The default is the cluster's zone, not the JVM's. */
    public Job timezone(String zone) {
        return with("timezone", zone);
    }

    /** Keeps only the due times on the days of this calendar. */
    public Job calendar(String name) {
        return with("calendar", name);
    }

    /** Starts each run late by a fixed part of this. */
    public Job jitter(Duration most) {
        return with("jitter", most);
    }

    /** Action: a handler of the workers of a group. */
    public Job handler(String group, String name) {
        JsonObject handler = copyOf("handler");
        handler.addProperty("group", group);
        handler.addProperty("name", name);
        return without(ACTIONS).with("handler", handler);
    }

    /** What the handler gets as {@link JobContext#param}. */
    public Job param(String text) {
        JsonObject handler = copyOf("handler");
        handler.addProperty("param", text);
        return with("handler", handler);
    }

    /** Action: a POST to this URL. It needs an {@code admin} token. */
    public Job http(String url) {
        return without(ACTIONS).with("http", Json.object(Collections.singletonMap("url", url)));
    }

    /** Action: a script for {@code /bin/sh -c}. It needs an {@code admin} token. */
    public Job shell(String script) {
        return without(ACTIONS).with("shell", script);
    }

    /** This many shards, without parameters. */
    public Job shards(int count) {
        return without("shards_from").with("shards", count);
    }

    /** One shard for each parameter. */
    public Job shards(String... params) {
        return without("shards_from").with("shards", Json.array(Arrays.asList(params), JsonPrimitive::new));
    }

    /** One shard for each string in this parent's result, which is an array. */
    public Job shardsFrom(String parent) {
        return without("shards").with("shards_from", parent);
    }

    /** Which workers get the shards. */
    public Job placement(Placement placement) {
        return with("placement", Json.word(placement).replace('_', '-'));
    }

    /** Adds a label that a worker must have. */
    public Job selector(String key, String value) {
        JsonObject selector = copyOf("selector");
        selector.addProperty(key, value);
        return with("selector", selector);
    }

    /** The most attempts of this job on one worker at once. */
    public Job perWorker(int count) {
        return with("per_worker", count);
    }

    /** Whether it has series of its own in {@code /v1/metrics}. */
    public Job metrics(boolean metrics) {
        return with("metrics", new JsonPrimitive(metrics));
    }

    /**
     * Its attempts take room in this pool, which an operator has defined. A name that starts with {@code lock:} needs
     * no definition: the namespace's jobs that name it run one attempt at a time.
     */
    public Job pool(String name) {
        return with("pool", name);
    }

    /** What a shard does while its last run is still going. */
    public Job overlap(Overlap overlap) {
        return with("overlap", Json.word(overlap));
    }

    /** How late a due time still starts. */
    public Job grace(Duration time) {
        return with("grace", time);
    }

    /** What becomes of due times older than the grace. */
    public Job missed(Missed missed) {
        return with("missed", Json.word(missed));
    }

    /** Further attempts after one fails. */
    public Job retries(int count) {
        return with("retries", count);
    }

    /** The wait before the first retry, which then doubles. */
    public Job backoff(Duration first) {
        return with("backoff", first);
    }

    /** Of one attempt. */
    public Job timeout(Duration time) {
        return with("timeout", time);
    }

    /** Whether an attempt starts again elsewhere once its worker has been silent for the lease. */
    public Job failover(boolean again) {
        return with("failover", new JsonPrimitive(again));
    }

    /** How long a worker may be silent before its attempts are lost. */
    public Job lease(Duration time) {
        return with("lease", time);
    }

    /** The most runs of its timers, or shards from a parent, under way at once. */
    public Job concurrency(int count) {
        return with("concurrency", count);
    }

    /** The most attempts of its timers that start in a second. */
    public Job rate(int perSecond) {
        return with("rate", perSecond);
    }

    /**
     * Where its alerts go, in place of any before. Only a client with an {@code admin} token may change that. A
     * worker's declaration cannot, and keeps the alerts that the job has.
     */
    public Job notify(Notify... destinations) {
        return with("notify", Json.array(Arrays.asList(destinations), Notify::fields));
    }

    /**
     * Leaves its alerts out. An {@code admin} token then removes them, and any other keeps them. Such a token reads
     * their URLs hidden, so it needs this to put back a job that it has read.
     */
    public Job withoutNotify() {
        return without("notify");
    }

    /** In a worker's declaration, it counts only when the job is created. */
    public Job paused(boolean paused) {
        return with("paused", new JsonPrimitive(paused));
    }

    /** All its fields, as the API has them. */
    public String toJson() {
        return fields.toString();
    }

    @Override
    public String toString() {
        return "Job " + name();
    }

    JsonObject fields() {
        return fields;
    }

    /** Resuming its whole group leaves it paused. */
    Job stopped() {
        JsonObject handler = copyOf("handler");
        handler.addProperty("stopped", true);
        return with("handler", handler);
    }

    /** As the API spells it. */
    static JsonElement duration(Duration value) {
        return new JsonPrimitive(value.toMillis() + "ms");
    }

    private JsonObject copyOf(String field) {
        return Json.optional(fields, field, JsonElement::getAsJsonObject, new JsonObject()).deepCopy();
    }

    private Job untriggered() {
        return without(TRIGGERS).without("dialect", "when", "shards_from");
    }

    private Job without(String... names) {
        JsonObject copy = fields.deepCopy();
        Arrays.stream(names).forEach(copy::remove);
        return new Job(copy);
    }

    private Job with(String field, Duration value) {
        return with(field, duration(value));
    }

    private Job with(String field, int value) {
        return with(field, new JsonPrimitive(value));
    }

    private Job with(String field, String value) {
        return with(field, new JsonPrimitive(Objects.requireNonNull(value, field)));
    }

    private Job with(String field, JsonElement value) {
        JsonObject copy = fields.deepCopy();
        copy.add(field, value);
        return new Job(copy);
    }
}
