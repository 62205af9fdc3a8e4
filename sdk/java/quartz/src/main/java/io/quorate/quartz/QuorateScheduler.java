package io.quorate.quartz;

import io.quorate.QuorateClient;
import io.quorate.QuorateException;
import io.quorate.spring.ServedJob;
import java.lang.management.ManagementFactory;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import java.util.logging.Logger;
import org.quartz.JobDataMap;
import org.quartz.JobDetail;
import org.quartz.JobKey;
import org.quartz.SchedulerException;
import org.quartz.core.QuartzScheduler;
import org.quartz.impl.StdScheduler;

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

    /** The jobs for a worker to declare. From here on, the scheduler's jobs and triggers are fixed. */
    final List<ServedJob> declare(Supplier<QuorateClient> client, ClusterJobs.Readiness readiness)
            throws SchedulerException {
        Instant jvmStart = Instant.ofEpochMilli(ManagementFactory.getRuntimeMXBean().getStartTime());
        List<Declaration> declarations = new Declarations(store, jvmStart, Instant.now(), LOG::warning).all();
        store.declared(new ClusterJobs(declarations, client, readiness));
        List<ServedJob> jobs = new ArrayList<>();
        for (Declaration each : declarations) {
            jobs.add(followed(store.retrieveJob(each.jobKey),
                    new ServedJob(each.job, each.initialDelay, attempt -> runner.fire(each, attempt))));
        }
        return jobs;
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
