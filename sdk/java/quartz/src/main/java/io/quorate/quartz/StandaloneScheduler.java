package io.quorate.quartz;

import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import io.quorate.spring.ServedJob;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;
import org.quartz.SchedulerException;
import org.quartz.core.QuartzScheduler;

/** A scheduler with a worker of its own, which lives from its first start to its shutdown. */
final class StandaloneScheduler extends QuorateScheduler {
    private static final Duration PAUSE_REMOVED_AFTER = Duration.ofMinutes(2);

    private final String group;
    private final QuorateClient client;
    private final QuorateWorker.Builder builder;
    private volatile QuorateWorker worker;

    StandaloneScheduler(QuartzScheduler quartz, QuorateJobStore store, QuorateCluster cluster, String group,
            QuorateWorker.Builder builder) {
        super(quartz, store);
        this.group = group;
        this.client = new QuorateClient(cluster);
        this.builder = builder;
    }

    @Override
    public synchronized void start() throws SchedulerException {
        // First, since a plugin adds the jobs of quartz_jobs.xml as it starts.
        super.start();
        if (worker != null) {
            return;
        }
        try {
            List<ServedJob> jobs = declare(() -> client, timeout -> worker != null && worker.awaitReady(timeout),
                    !builder.startsPaused());
            if (jobs.isEmpty()) {
                throw new IllegalStateException("the scheduler has no jobs; schedule them before start()");
            }
            ServedJob.addAll(builder, "Quartz", group, jobs, PAUSE_REMOVED_AFTER,
                    Thread.currentThread().getContextClassLoader());
            worker = builder.listener(runner).start();
        } catch (IllegalArgumentException | IllegalStateException e) {
            // Quartz's threads would keep a JVM alive that runs nothing.
            shutdown();
            throw new SchedulerException(e.getMessage(), e);
        }
    }

    /** Quartz's own would not come back through {@link #start}. */
    @Override
    public void startDelayed(int seconds) {
        ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();
        timer.schedule(() -> {
            try {
                start();
            } catch (SchedulerException e) {
                LOG.log(Level.SEVERE, "Cannot start the Quartz scheduler", e);
            }
        }, seconds, TimeUnit.SECONDS);
        timer.shutdown();
    }

    @Override
    public void shutdown() {
        shutdown(false);
    }

    /** It always drains the worker, so that the cluster learns how the running jobs ended. */
    @Override
    public void shutdown(boolean waitForJobsToComplete) {
        if (worker != null) {
            worker.close();
        }
        client.close();
        super.shutdown(waitForJobsToComplete);
    }
}
