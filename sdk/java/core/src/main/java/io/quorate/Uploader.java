package io.quorate;

import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** Uploads the output that is live, or too long for a report. A report never waits for it. */
final class Uploader implements Output.Store {
    private static final long PERIOD = 250;
    private static final int CALL_BYTES = 1 << 20;
    private static final long BUDGET_BYTES = 64 << 20;
    private static final long PATIENCE = 5000;

    private final Nodes nodes;
    private final Channel channel;
    private final Profile profile;
    private final SharedSession shared;
    private final Set<Output> outputs = ConcurrentHashMap.newKeySet();
    private final AtomicLong room = new AtomicLong(BUDGET_BYTES);
    private volatile Thread thread;
    private int node;
    private long giveUp = Session.NEVER;

    Uploader(Nodes nodes, Profile profile, SharedSession shared) {
        this.nodes = nodes;
        this.channel = new Channel(nodes, "output");
        this.profile = profile;
        this.shared = shared;
    }

    void start() {
        thread = Threads.repeat("quorate-output", this::isOver, this::step, channel::close);
    }

    void finish(long millis) throws InterruptedException {
        hurry();
        thread.join(millis);
    }

    @Override
    public void open(Output output) {
        outputs.add(output);
    }

    @Override
    public int reserve(int bytes) {
        return (int) Math.min(bytes, room.getAndUpdate(left -> Math.max(0, left - bytes)));
    }

    @Override
    public void hurry() {
        LockSupport.unpark(thread);
    }

    private boolean isOver() {
        if (!shared.isDone()) {
            return false;
        }
        giveUp = Math.min(giveUp, Threads.now() + PATIENCE);
        return outputs.isEmpty() || giveUp <= Threads.now();
    }

    private void step() {
        if (node != nodes.current()) {
            node = nodes.current();
            outputs.forEach(Output::rewind);
        }
        Session session = shared.read(present -> present);
        List<Output.Part> parts = gather(session);
        if (!parts.isEmpty() && !upload(session, parts)) {
            return;
        }
        boolean more = parts.stream().anyMatch(part -> part.end) || size(parts) == CALL_BYTES;
        if (!more && !isOver()) {
            Threads.pause(PERIOD);
        }
    }

    private List<Output.Part> gather(Session session) {
        List<Output.Part> parts = new ArrayList<>();
        int left = CALL_BYTES;
        for (Output output : outputs) {
            // Only an incarnation that has been succeeded can differ: none starts an attempt before it is present.
            if (output.session != session && output.session != shared.read(present -> present)) {
                output.abandon();
            }
            int freed = output.release();
            if (freed >= 0) {
                outputs.remove(output);
                room.addAndGet(freed);
            } else if (output.session == session && left > 0 && parts.size() < Session.BATCH) {
                Output.Part part = output.nextPart(left);
                if (part != null) {
                    parts.add(part);
                    left -= part.data.length;
                }
            }
        }
        return parts;
    }

    private boolean upload(Session session, List<Output.Part> parts) {
        JsonObject body = profile.caller(session);
        body.add("parts", Json.array(parts, Output.Part::toJson));
        try {
            List<Long> next = channel.post(body, Channel.TIMEOUT,
                    answer -> Json.list(answer, "next", offset -> offset.isJsonNull() ? null : offset.getAsLong()));
            for (int i = 0; i < parts.size(); i++) {
                parts.get(i).output.answered(parts.get(i), next.get(i));
            }
            return true;
        } catch (QuorateException e) {
            channel.backOff(e);
            return false;
        }
    }

    private static int size(List<Output.Part> parts) {
        return parts.stream().mapToInt(part -> part.data.length).sum();
    }
}
