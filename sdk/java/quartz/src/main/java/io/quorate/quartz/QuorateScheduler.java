package io.quorate.quartz;

import io.quorate.QuorateClient;
import io.quorate.QuorateException;
import io.quorate.spring.ServedJob;
import java.lang.management.ManagementFactory;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.logging.Logger;
import org.quartz.JobDataMap;
import org.quartz.JobDetail;
import org.quartz.JobKey;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.TriggerKey;
import org.quartz.core.QuartzScheduler;
import org.quartz.impl.StdScheduler;
import org.quartz.spi.OperableTrigger;

/** A Quartz scheduler whose triggers the cluster fires. Its subclasses differ in whose worker serves them. */
abstract class QuorateScheduler extends StdScheduler {
    static final Logger LOG = Logger.getLogger("io.quorate");

    final TriggerRunner runner;
    private final QuorateJobStore store;

    QuorateScheduler(QuartzScheduler quartz, QuorateJobStore store) {
        super(quartz);
        this.store = store;
        this.runner = new TriggerRunner(this, quartz, store);
    }

    /**
     * The jobs for a worker to declare. From here on, the scheduler's jobs and triggers are fixed. If they fire at
     * once, the Quartz that they replace must have stopped.
     */
    final List<ServedJob> declare(Supplier<QuorateClient> client, ClusterJobs.Readiness readiness, boolean firesAtOnce)
            throws SchedulerException {
        ReplacedStore replaced = store.replacedStore();
        if (replaced != null) {
            takeOver(replaced, client);
            if (firesAtOnce) {
                replaced.requireStopped(getSchedulerName());
            }
        }
        List<Declaration> declarations = declarations(LOG::warning);
        store.declared(new ClusterJobs(declarations, client, readiness));
        List<ServedJob> jobs = new ArrayList<>();
        for (Declaration each : declarations) {
            JobDetail detail = store.retrieveJob(each.jobKey);
            Map<String, Object> data = dataOf(detail);
            if (each.triggerKey != null) {
                data.putAll(store.retrieveTrigger(each.triggerKey).getJobDataMap());
            }
            jobs.add(followed(detail, new ServedJob(each.job, classOf(detail), each.baseName, JobData.comparable(data),
                    each.initialDelay, attempt -> runner.fire(each, attempt))));
        }
        return jobs;
    }

    private List<Declaration> declarations(Consumer<String> remarks) throws SchedulerException {
        Instant jvmStart = Instant.ofEpochMilli(ManagementFactory.getRuntimeMXBean().getStartTime());
        return new Declarations(store, jvmStart, Instant.now(), remarks).all();
    }

    /** Sees that the store has no trigger that would be lost, and keeps paused those that were paused there. */
    private void takeOver(ReplacedStore replaced, Supplier<QuorateClient> client) throws SchedulerException {
        List<Declaration> inCode = declarations(remark -> {});
        List<StoredTriggers.Row> rows = replaced.triggers(getSchedulerName());
        replaced.requireAllMoved(rows, inCode, store, client);
        rows.stream().filter(row -> row.paused).map(row -> ReplacedStore.declarationOf(row, inCode))
                .filter(Objects::nonNull).forEach(each -> store.pauseTrigger(each.triggerKey));
    }

    @Override
    public final Trigger getTrigger(TriggerKey key) throws SchedulerException {
        return withFireTimes(super.getTrigger(key));
    }

    @Override
    public final List<? extends Trigger> getTriggersOfJob(JobKey key) throws SchedulerException {
        List<? extends Trigger> triggers = super.getTriggersOfJob(key);
        for (Trigger trigger : triggers) {
            withFireTimes(trigger);
        }
        return triggers;
    }

    /** The store gives copies of triggers that it never fires, so only the cluster knows their times. */
    private Trigger withFireTimes(Trigger copy) throws SchedulerException {
        try {
            if (copy != null && store.cluster() != null) {
                store.cluster().setFireTimes((OperableTrigger) copy);
            }
            return copy;
        } catch (QuorateException e) {
            throw new SchedulerException("cannot read the times of " + copy.getKey() + ": " + e.getMessage(), e);
        }
    }

    /** The class that does the job's work. */
    Class<?> classOf(JobDetail detail) {
        return detail.getJobClass();
    }

    /** A copy of what that class is given. */
    Map<String, Object> dataOf(JobDetail detail) {
        return new HashMap<>(detail.getJobDataMap());
    }

    /** Has the job's attempts wait for any work that goes on after Quartz has executed it. */
    ServedJob followed(JobDetail detail, ServedJob job) {
        return job;
    }

    @Override
    public final void triggerJob(JobKey key) throws SchedulerException {
        triggerJob(key, null);
    }

    @Override
    public final void triggerJob(JobKey key, JobDataMap data) throws SchedulerException {
        if (store.cluster() == null) {
            throw new SchedulerException("cannot trigger " + key + " before Quorate has taken the scheduler's jobs");
        }
        try {
            store.cluster().trigger(key, Payload.write(data == null ? new JobDataMap() : data));
        } catch (QuorateException | IllegalArgumentException e) {
            throw new SchedulerException("cannot trigger " + key + ": " + e.getMessage(), e);
        }
    }
}
