package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;

/** A committed claim: what to run, and for how long it may go on while the worker is cut off. */
final class Grant {
    private static final long TIME_TO_KILL = 25;
    private static final long LONGEST_WARNING = 2000;

    final String ticket;
    final long fence;
    final long hold;
    final long claimHold;
    /** Null if the holds have none. */
    private final Long holdLimit;
    final long timeout;
    final String namespace;
    final String job;
    final String run;
    final long due;
    /** Both are null from a cluster that is older than rounds. */
    final String localTime;
    final String timezone;
    /** The version of the run's inputs, or null if it has no parents. */
    final String inputs;
    final int shard;
    final int shards;
    final int attempt;
    final String idempotencyKey;
    final String shardParam;
    final String payload;
    final String timer;
    final long timerVersion;
    final boolean manual;
    final String handler;
    final String param;

    Grant(JsonObject grant) {
        ticket = Json.required(grant, "ticket").getAsString();
        fence = Long.parseUnsignedLong(Json.required(grant, "fence").getAsString());
        hold = Json.required(grant, "hold_ms").getAsLong();
        claimHold = Json.required(grant, "claim_hold_ms").getAsLong();
        holdLimit = Json.optional(grant, "hold_limit_ms", JsonElement::getAsLong, null);
        timeout = Json.optional(grant, "timeout_ms", JsonElement::getAsLong, Session.NEVER);
        namespace = Json.required(grant, "namespace").getAsString();
        job = Json.required(grant, "job").getAsString();
        run = Json.required(grant, "run").getAsString();
        due = Json.required(grant, "due_ms").getAsLong();
        localTime = Json.text(grant, "local_time");
        timezone = Json.text(grant, "timezone");
        inputs = Json.text(grant, "inputs");
        shard = Json.required(grant, "shard").getAsInt();
        shards = Json.required(grant, "shards").getAsInt();
        attempt = Json.required(grant, "attempt").getAsInt();
        idempotencyKey = Json.required(grant, "idempotency_key").getAsString();
        shardParam = Json.text(grant, "param");
        payload = Json.text(grant, "payload");
        timer = Json.text(grant, "timer");
        timerVersion = Json.optional(grant, "timer_version", Json::unsigned, 0L);
        manual = Json.optional(grant, "manual", JsonElement::getAsBoolean, false);
        JsonObject action = Json.optional(grant, "handler", JsonElement::getAsJsonObject, new JsonObject());
        handler = Json.text(action, "name");
        param = Json.text(action, "param");
    }

    /**
     * When the attempt is told to stop, and after which it may not start. Its claim was first sent at {@code claimed},
     * and last at {@code asked}.
     */
    long stopAt(long claimed, long asked, long renewed) {
        long held = Math.max(renewed + usable(hold), claimed + usable(claimHold));
        return holdLimit == null ? held : Math.min(held, asked + usable(holdLimit));
    }

    /** The leader's clock may run a thousandth faster than this one, and a handler needs time to return. */
    private static long usable(long span) {
        long sure = span - (span + 999) / 1000 - TIME_TO_KILL;
        return Math.max(0, sure - Math.min(LONGEST_WARNING, span / 10));
    }
}
