package io.quorate;

import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/** Which node is in use. All the connections of a worker, or of a client, share one. */
final class Nodes {
    final QuorateCluster cluster;
    private final AtomicInteger current;
    private final ScheduledThreadPoolExecutor deadlines =
            new ScheduledThreadPoolExecutor(1, Threads.factory("quorate-deadline"));

    Nodes(QuorateCluster cluster) {
        this.cluster = cluster;
        current = new AtomicInteger(ThreadLocalRandom.current().nextInt(cluster.servers.size()));
        deadlines.setRemoveOnCancelPolicy(true);
        deadlines.setKeepAliveTime(5, TimeUnit.SECONDS);
        deadlines.allowCoreThreadTimeOut(true);
    }

    int current() {
        return current.get();
    }

    /** Moves on only from the node in use, so that calls which fail together move once. */
    void failed(int node) {
        current.compareAndSet(node, (node + 1) % cluster.servers.size());
    }

    Future<?> after(long millis, Runnable action) {
        return deadlines.schedule(action, millis, TimeUnit.MILLISECONDS);
    }
}
