package io.quorate;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** How a worker stood with the cluster at one moment. */
public final class WorkerStatus {
    private final boolean connected;
    private final boolean declared;
    private final List<String> refusals;

    WorkerStatus(boolean connected, boolean declared, List<String> refusals) {
        this.connected = connected;
        this.declared = declared;
        this.refusals = Collections.unmodifiableList(new ArrayList<>(refusals));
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

    @Override
    public String toString() {
        return (connected ? "connected" : "not connected") + (refusals.isEmpty() ? "" : ", refused: " + refusals);
    }
}
