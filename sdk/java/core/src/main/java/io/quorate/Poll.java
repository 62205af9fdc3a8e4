package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.util.List;

/** A heartbeat, which asks for work. */
final class Poll {
    final Session session;
    final long sent;
    final boolean draining;
    final long wait;

    /** The answer to a poll. */
    static final class Work {
        final List<String> offers;
        final List<String> timerOffers;
        final List<String> stops;

        Work(JsonObject answer) {
            offers = Json.list(answer, "offers", JsonElement::getAsString);
            timerOffers = Json.list(answer, "timer_offers", JsonElement::getAsString);
            stops = Json.list(answer, "stops", JsonElement::getAsString);
        }
    }

    Poll(Session session, long sent, boolean draining, long wait) {
        this.session = session;
        this.sent = sent;
        this.draining = draining;
        this.wait = wait;
    }

    JsonObject toJson(Profile profile) {
        JsonObject body = profile.caller(session);
        body.addProperty("group", profile.group);
        body.add("handlers", Json.array(profile.served(sent), JsonPrimitive::new));
        body.add("labels", Json.object(profile.labels));
        body.addProperty("one_namespace", true);
        body.addProperty("slots", profile.slots);
        body.addProperty("draining", draining);
        body.addProperty("wait_ms", wait);
        return body;
    }
}
