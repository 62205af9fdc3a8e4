package io.quorate;

import com.google.gson.JsonObject;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.Function;

/** What runs' parents gave them: fetched when a handler first asks, and once for all the shards of a run. */
final class InputsCache {
    static final int CACHED_RUNS = 8;
    /** It outlasts an election, or the restart of a node. */
    private static final long PATIENCE = 60_000;
    private static final long TIMEOUT = 15_000;
    private static final long PAUSE = 100;

    private static final class Entry {
        /** Held during a call, so that shards which start together make one. */
        final Lock fetching = new ReentrantLock();
        volatile Map<String, Results> inputs;
    }

    private final Function<String, Map<String, Results>> fetch;
    /** The least recently used comes first. */
    private final Map<String, Entry> entries = new LinkedHashMap<>(2 * CACHED_RUNS, 1, true);

    /** {@code fetch} makes one try at a run's inputs. */
    InputsCache(Function<String, Map<String, Results>> fetch) {
        this.fetch = fetch;
    }

    static InputsCache of(Nodes nodes) {
        return new InputsCache(run -> {
            JsonObject body = Json.object(Collections.singletonMap("run", run));
            Connection connection = new Connection(nodes);
            try {
                return connection.send(new Request("POST", "worker", "inputs").body(body), TIMEOUT, InputsCache::read);
            } finally {
                connection.close();
            }
        });
    }

    Map<String, Results> get(String run, String version, BooleanSupplier stopped) {
        Entry entry = entry(run + " " + version);
        long giveUp = Threads.now() + PATIENCE;
        QuorateException failure = null;
        while (entry.inputs == null) {
            if (stopped.getAsBoolean() || Thread.currentThread().isInterrupted() || giveUp <= Threads.now()) {
                String cause = failure == null ? "it stopped waiting for them" : failure.getMessage();
                throw QuorateException.unanswered("cannot get the inputs of run " + run + ": " + cause, false, failure);
            }
            try {
                failure = fill(entry, run);
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        }
        return entry.inputs;
    }

    private synchronized Entry entry(String key) {
        Entry entry = entries.computeIfAbsent(key, absent -> new Entry());
        if (entries.size() > CACHED_RUNS) {
            entries.remove(entries.keySet().iterator().next());
        }
        return entry;
    }

    /** Makes one try, unless another thread is at it. It gives a failure that may pass, and throws any other. */
    private QuorateException fill(Entry entry, String run) throws InterruptedException {
        if (!entry.fetching.tryLock(PAUSE, TimeUnit.MILLISECONDS)) {
            return null;
        }
        try {
            if (entry.inputs == null) {
                entry.inputs = fetch.apply(run);
            }
            return null;
        } catch (QuorateException e) {
            if (!e.isTransient()) {
                throw e;
            }
            Thread.sleep(PAUSE);
            return e;
        } finally {
            entry.fetching.unlock();
        }
    }

    private static Map<String, Results> read(JsonObject answer) {
        Map<String, Results> inputs = new LinkedHashMap<>();
        answer.asMap().forEach((parent, part) -> inputs.put(parent, new Results(part.getAsJsonObject())));
        return Collections.unmodifiableMap(inputs);
    }
}
