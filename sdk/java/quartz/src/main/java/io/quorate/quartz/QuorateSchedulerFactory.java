package io.quorate.quartz;

import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import java.util.Objects;
import java.util.function.Consumer;
import org.quartz.core.QuartzScheduler;

/**
 * Takes the place of {@code StdSchedulerFactory} in an application without Spring, and reads the same properties.
 * Schedule the jobs, and then start the scheduler: that declares them, and serves them until it is shut down.
 */
public final class QuorateSchedulerFactory extends BaseSchedulerFactory {
    private final QuorateCluster cluster;
    private final String group;
    private final Consumer<QuorateWorker.Builder> options;

    /** The instances of a group share its jobs. The cluster's token needs the role {@code app}. */
    public QuorateSchedulerFactory(QuorateCluster cluster, String group) {
        this(cluster, group, worker -> {});
    }

    /** The same, with a chance to set the worker's name, slots and so on. */
    public QuorateSchedulerFactory(QuorateCluster cluster, String group, Consumer<QuorateWorker.Builder> options) {
        this.cluster = Objects.requireNonNull(cluster, "cluster");
        this.group = Objects.requireNonNull(group, "group");
        this.options = Objects.requireNonNull(options, "options");
    }

    @Override
    QuorateScheduler newScheduler(QuartzScheduler quartz, QuorateJobStore store) {
        QuorateWorker.Builder worker = QuorateWorker.builder(cluster, group);
        options.accept(worker);
        return new StandaloneScheduler(quartz, store, cluster, group, worker);
    }
}
