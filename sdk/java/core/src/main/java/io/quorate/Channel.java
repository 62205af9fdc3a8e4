package io.quorate;

import com.google.gson.JsonObject;
import java.util.function.Function;

/** A worker's calls of one kind, on a connection of their own. One thread uses it, and any may abort it. */
final class Channel {
    static final long TIMEOUT = 5000;
    static final long LONGEST_RETRY = 100;
    private static final long FIRST_RETRY = 10;
    private static final long REFUSED_RETRY = 1000;
    /** An election or a change of node is over within this, and is not worth a warning. */
    private static final long QUIET = 1000;
    private static final long WARNING_PERIOD = 60_000;

    private final String name;
    private final Connection connection;
    private long backoff;
    private long nextWarning = Session.NEVER;
    private int warnedStatus = -1;

    Channel(Nodes nodes, String name) {
        this.name = name;
        this.connection = new Connection(nodes);
    }

    <T> T post(JsonObject body, long timeout, Function<JsonObject, T> reader) {
        T answer = connection.send(new Request("POST", "worker", name).body(body), timeout, reader);
        if (warnedStatus >= 0) {
            Log.info("The cluster answers the worker's " + name + " again");
        }
        backoff = 0;
        nextWarning = Session.NEVER;
        warnedStatus = -1;
        return answer;
    }

    /** Waits before the next try, and says why without flooding the log. */
    void backOff(QuorateException failure) {
        boolean refused = failure.refusesWorker();
        long now = Threads.now();
        nextWarning = nextWarning == Session.NEVER ? now + QUIET : nextWarning;
        if (nextWarning <= now || refused && failure.status() != warnedStatus) {
            Log.warning("The worker's " + name + " failed, and it will keep trying: " + failure.getMessage());
            nextWarning = now + WARNING_PERIOD;
            warnedStatus = failure.status();
        }
        backoff = Math.min(LONGEST_RETRY, Math.max(FIRST_RETRY, 2 * backoff));
        Threads.pause(refused ? REFUSED_RETRY : backoff);
    }

    void abort() {
        connection.abort();
    }

    void close() {
        connection.close();
    }
}
