package io.quorate;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.gson.JsonPrimitive;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;

/** What the cluster would say. */
final class Samples {
    private Samples() {}

    static JsonObject grant(String ticket, long hold, long claimHold) {
        JsonObject grant = JsonParser.parseString("{fence: '7', namespace: default, job: settle, run: '1-1', due_ms: 0,"
                + " shard: 0, shards: 1, attempt: 1, idempotency_key: k, handler: {group: g, name: h}, new_field: 1}")
                .getAsJsonObject();
        grant.addProperty("ticket", ticket);
        grant.addProperty("hold_ms", hold);
        grant.addProperty("claim_hold_ms", claimHold);
        return grant;
    }

    static Poll.Work work(String field, String... tickets) {
        JsonObject work = JsonParser.parseString("{offers: [], timer_offers: [], stops: []}").getAsJsonObject();
        work.add(field, Json.array(Arrays.asList(tickets), JsonPrimitive::new));
        return new Poll.Work(work);
    }

    static Output.Store store(int budget) {
        AtomicInteger room = new AtomicInteger(budget);
        return new Output.Store() {
            @Override
            public void open(Output output) {}

            @Override
            public int reserve(int bytes, boolean patient, BooleanSupplier mayWait) {
                return Math.min(bytes, room.getAndUpdate(left -> Math.max(0, left - bytes)));
            }

            @Override
            public void free(int bytes) {
                room.addAndGet(bytes);
            }

            @Override
            public void hurry() {}
        };
    }
}
