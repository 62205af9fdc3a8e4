package io.quorate;

import java.util.function.BooleanSupplier;
import java.util.function.LongSupplier;

/**
 * Bounds the output that a worker keeps on the application's heap, by making writers wait for the uploads.
 *
 * <p>A handler's own thread waits while the budget is exceeded. Any other thread may serve the whole application, as an
 * asynchronous logger or an event loop does, so it waits only at the ceiling, and gives up much sooner. Nothing is kept
 * past the ceiling.
 */
final class OutputBudget {
    static final long BUDGET_BYTES = 64 << 20;
    /** The longest write fits above the budget, so a writer waits only while uploaded output is being freed. */
    static final long CEILING_BYTES = BUDGET_BYTES + Output.KEPT_BYTES;
    static final long PATIENCE = 15_000;
    static final long SHORT_PATIENCE = 2000;
    /** The clock is read about this often, so in a longer gap the process was frozen, which is no fault of a node. */
    static final long LONGEST_STEP = 1000;
    private static final long POLL = 20;

    private final LongSupplier clock;
    private volatile long used;
    /** How long it is since a node took output, or there was none to send. */
    private long stalledFor;
    private long lastTick;

    OutputBudget(LongSupplier clock) {
        this.clock = clock;
        lastTick = clock.getAsLong();
    }

    /**
     * Waits for room while {@code mayWait} holds, and says how many of the bytes may be kept. The writer times the
     * stall itself, since the uploader may be stuck in a logger that this very thread holds up.
     */
    synchronized int reserve(int bytes, boolean patient, BooleanSupplier mayWait) {
        long level = patient ? BUDGET_BYTES : CEILING_BYTES - bytes;
        try {
            while (used > level && tick() < (patient ? PATIENCE : SHORT_PATIENCE) && mayWait.getAsBoolean()) {
                wait(POLL);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        int granted = (int) Math.min(bytes, CEILING_BYTES - used);
        used += granted;
        return granted;
    }

    synchronized void free(int bytes) {
        used -= bytes;
        notifyAll();
    }

    boolean isExceeded() {
        return used > BUDGET_BYTES;
    }

    synchronized void progressed() {
        stalledFor = 0;
        lastTick = clock.getAsLong();
    }

    boolean isStalled() {
        return tick() >= PATIENCE;
    }

    /** Counts the time since the last call, and gives how long the uploads have made no progress. */
    synchronized long tick() {
        long now = clock.getAsLong();
        stalledFor += Math.min(now - lastTick, LONGEST_STEP);
        lastTick = now;
        return stalledFor;
    }
}
