package io.quorate;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** How a worker stood with the cluster at one moment. */
public final class WorkerStatus {
    private final boolean connected;
    private final boolean declared;
    private final List<String> refusals;
    private final List<String> waits;

    WorkerStatus(boolean connected, boolean declared, List<String> refusals, List<String> waits) {
        this.connected = connected;
        this.declared = declared;
        this.refusals = Collections.unmodifiableList(new ArrayList<>(refusals));
        this.waits = Collections.unmodifiableList(new ArrayList<>(waits));
    }

    /** Whether the cluster has answered it in the last five seconds. */
    public boolean isConnected() {
        return connected;
    }

    /** Whether the cluster took all its jobs when it last declared them. */
    public boolean isDeclared() {
        return declared;
    }

    /** One message for each job that the cluster refuses, and one if it refuses the worker itself. */
    public List<String> refusals() {
        return refusals;
    }

    /** One message for each of its jobs that does not run yet, since another version's job may do the same work. */
    public List<String> waits() {
        return waits;
    }

    @Override
    public String toString() {
        return (connected ? "connected" : "not connected") + (refusals.isEmpty() ? "" : ", refused: " + refusals)
                + (waits.isEmpty() ? "" : ", waiting: " + waits);
    }
}
