package io.quorate;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/** Gathers the answers to a worker's polls and declarations into its {@link WorkerStatus}. */
final class StatusTracker {
    /** Longer than an election or a change of node, so that neither shows. */
    private static final long CONNECTED_FOR = 5000;

    private final int nodes;
    private final CountDownLatch known = new CountDownLatch(1);
    private final CountDownLatch ready = new CountDownLatch(1);
    private final Map<String, List<String>> waitsByMark = new TreeMap<>();
    private long connectedUntil = Long.MIN_VALUE;
    private int unanswered;
    private String workerRefusal;
    private List<String> jobRefusals = Collections.emptyList();
    private boolean declared;

    StatusTracker(int nodes) {
        this.nodes = nodes;
    }

    synchronized void polled(long now) {
        connectedUntil = now + CONNECTED_FOR;
        unanswered = 0;
        workerRefusal = null;
    }

    synchronized void pollFailed(QuorateException failure) {
        if (failure.refusesWorker()) {
            workerRefusal = "the worker: " + failure.getMessage();
            known.countDown();
        } else if (failure.isTransient() && ++unanswered >= nodes) {
            known.countDown();
        }
    }

    synchronized void declared(List<String> refusals) {
        jobRefusals = refusals;
        declared = refusals.isEmpty();
        known.countDown();
        if (declared) {
            ready.countDown();
        }
    }

    synchronized void waiting(String mark, List<String> waits) {
        waitsByMark.put(mark, waits);
    }

    synchronized WorkerStatus status(long now) {
        List<String> refusals = new ArrayList<>(jobRefusals);
        if (workerRefusal != null) {
            refusals.add(0, workerRefusal);
        }
        List<String> waits = new ArrayList<>();
        waitsByMark.values().forEach(waits::addAll);
        return new WorkerStatus(now < connectedUntil, declared, refusals, waits);
    }

    WorkerStatus awaitKnown(long millis) throws InterruptedException {
        known.await(millis, TimeUnit.MILLISECONDS);
        return status(Threads.now());
    }

    boolean awaitReady(long millis) throws InterruptedException {
        return ready.await(millis, TimeUnit.MILLISECONDS);
    }
}
