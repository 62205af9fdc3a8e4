package io.quorate;

import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;

/**
 * Uploads the output that is live, or too long for a report. A report never waits for that. Over the
 * {@link OutputBudget}, writers wait, and an attempt that has ended keeps its slot until its output is sent.
 *
 * <p>Output is dropped once the nodes have taken none for a while. Also, while the budget is exceeded, what a node has
 * taken of a running attempt moves to a {@link SpillFile}, since another node would take output only from its start.
 */
final class Uploader implements Output.Store {
    private static final long PERIOD = 250;
    private static final int CALL_BYTES = 1 << 20;
    private static final long SENT_POLL = 20;

    private final Nodes nodes;
    private final Channel channel;
    private final Profile profile;
    private final SharedSession shared;
    private final Set<Output> outputs = ConcurrentHashMap.newKeySet();
    private final OutputBudget budget;
    private volatile Thread thread;
    private int node;

    Uploader(Nodes nodes, Profile profile, SharedSession shared, OutputBudget budget) {
        this.nodes = nodes;
        this.channel = new Channel(nodes, "output");
        this.profile = profile;
        this.shared = shared;
        this.budget = budget;
    }

    void start() {
        thread = Threads.repeat("quorate-output", this::isOver, this::step, this::close);
    }

    private void close() {
        channel.close();
        for (Output output : outputs) {
            output.abandon();
            output.release();
        }
    }

    /** Waits for the last uploads of a worker that drains, and for it to leave, unless the uploads stall. */
    void finish() throws InterruptedException {
        hurry();
        while (thread.isAlive() && !budget.isStalled()) {
            thread.join(PERIOD);
        }
    }

    /** Whether an attempt that has ended must keep its slot until {@link #awaitSent} returns. */
    boolean isOverBudget(Output output) {
        return budget.isExceeded() && !output.isSettled();
    }

    void awaitSent(Output output) {
        while (isOverBudget(output)) {
            if (budget.isStalled()) {
                output.abandon();
            } else {
                Threads.pause(SENT_POLL);
            }
        }
    }

    @Override
    public void open(Output output) {
        outputs.add(output);
    }

    @Override
    public int reserve(int bytes, boolean patient, BooleanSupplier mayWait) {
        // What the uploader logs may come back here, and it must not wait for itself.
        return budget.reserve(bytes, patient, () -> Thread.currentThread() != thread && mayWait.getAsBoolean());
    }

    @Override
    public void free(int bytes) {
        if (bytes > 0) {
            budget.free(bytes);
        }
    }

    @Override
    public void hurry() {
        LockSupport.unpark(thread);
    }

    private boolean isOver() {
        return shared.isDone() && (outputs.isEmpty() || budget.isStalled());
    }

    private void step() {
        if (node != nodes.current()) {
            node = nodes.current();
            outputs.forEach(Output::rewind);
        }
        shared.change(present -> present.setUploading(
                !budget.isStalled() && outputs.stream().anyMatch(output -> output.hasEnded() && !output.isSettled())));
        Session session = shared.read(present -> present);
        List<Output.Part> parts = gather(session);
        if (!parts.isEmpty() && !upload(session, parts)) {
            return;
        }
        budget.progressed();
        boolean more = parts.stream().anyMatch(part -> part.end) || size(parts) == CALL_BYTES
                || size(parts) > 0 && budget.isExceeded();
        if (!more && !isOver()) {
            Threads.pause(PERIOD);
        }
    }

    private List<Output.Part> gather(Session session) {
        List<Output.Part> parts = new ArrayList<>();
        int left = CALL_BYTES;
        // Those that have ended go first, since they may hold slots.
        Map<Boolean, List<Output>> byEnd = outputs.stream().collect(Collectors.partitioningBy(Output::hasEnded));
        List<Output> all = new ArrayList<>(byEnd.get(true));
        all.addAll(byEnd.get(false));
        for (Output output : all) {
            if (budget.isExceeded()) {
                free(output.spillUploaded());
            }
            // Only an incarnation that has been succeeded can differ: none starts an attempt before it is present.
            if (output.session != session && output.session != shared.read(present -> present)) {
                output.abandon();
            }
            int freed = output.release();
            if (freed >= 0) {
                outputs.remove(output);
                free(freed);
            } else if (output.session == session && parts.size() < Session.BATCH) {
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
