package io.quorate;

import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;

/** What a worker is and serves, which is fixed when it starts. */
final class Profile {
    final String name;
    final String group;
    final int slots;
    final Map<String, JobHandler> handlers;
    /** For each handler that has an initial delay, when that ends on the SDK's clock. */
    final Map<String, Long> servedFrom;
    final Map<String, String> labels;
    final List<AttemptListener> listeners;
    private final long started = Threads.now();

    Profile(String name, String group, int slots, Map<String, JobHandler> handlers, Map<String, Long> servedFrom,
            Map<String, String> labels, List<AttemptListener> listeners) {
        this.name = name;
        this.group = group;
        this.slots = slots;
        this.handlers = new TreeMap<>(handlers);
        this.servedFrom = new TreeMap<>(servedFrom);
        this.labels = new TreeMap<>(labels);
        this.listeners = new ArrayList<>(listeners);
    }

    /** The handlers that it takes work for at this time. */
    Set<String> served(long now) {
        Set<String> served = new TreeSet<>(handlers.keySet());
        served.removeIf(handler -> servedFrom.getOrDefault(handler, now) > now);
        return served;
    }

    /** For how long it has taken work for a handler that it serves. */
    long servedFor(String handler, long now) {
        return now - servedFrom.getOrDefault(handler, started);
    }

    /** When the next initial delay ends, or {@link Session#NEVER}. */
    long nextServed(long now) {
        return servedFrom.values().stream().filter(from -> from > now).min(Long::compare).orElse(Session.NEVER);
    }

    /** The fields that every call starts with. */
    JsonObject caller(Session session) {
        JsonObject body = new JsonObject();
        body.addProperty("worker", name);
        body.addProperty("incarnation", session.incarnation);
        return body;
    }
}
