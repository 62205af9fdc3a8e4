package io.quorate.quartz;

import io.quorate.Job;
import io.quorate.QuorateClient;
import io.quorate.Run;
import java.time.Duration;
import java.time.Instant;
import java.util.Comparator;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.TriggerKey;
import org.quartz.spi.OperableTrigger;

/** The declared jobs in the cluster, by Quartz's keys. As in Quartz, pausing or resuming an unknown key is no error. */
final class ClusterJobs {
    private static final Duration TIME_TO_DECLARE = Duration.ofSeconds(10);
    /** The last run is nearly always among the first few, but up to 1,000 missed times may wait in front of it. */
    private static final int[] RUNS_TO_READ = {10, 2000};

    private final Map<TriggerKey, String> byTrigger = new HashMap<>();
    private final Map<JobKey, String> byJob = new HashMap<>();
    private final Supplier<QuorateClient> client;
    private final Readiness readiness;

    /** The worker's {@code awaitReady}. */
    interface Readiness {
        boolean await(Duration timeout) throws InterruptedException;
    }

    ClusterJobs(List<Declaration> declarations, Supplier<QuorateClient> client, Readiness readiness) {
        for (Declaration declaration : declarations) {
            byJob.putIfAbsent(declaration.jobKey, declaration.job.name());
            if (declaration.triggerKey != null) {
                byTrigger.put(declaration.triggerKey, declaration.job.name());
            }
        }
        this.client = client;
        this.readiness = readiness;
    }

    void pause(TriggerKey key) {
        if (byTrigger.containsKey(key)) {
            clientOnceDeclared().pause(byTrigger.get(key));
        }
    }

    void resume(TriggerKey key) {
        if (byTrigger.containsKey(key)) {
            clientOnceDeclared().resume(byTrigger.get(key));
        }
    }

    boolean isPaused(TriggerKey key) {
        return clientOnceDeclared().getJob(byTrigger.get(key)).map(Job::isPaused).orElse(false);
    }

    void setFireTimes(OperableTrigger trigger) {
        String job = byTrigger.get(trigger.getKey());
        Optional<Job> stored = clientOnceDeclared().getJob(job);
        trigger.setNextFireTime(stored.map(Job::nextAt).map(Date::from).orElse(null));
        trigger.setPreviousFireTime(stored.flatMap(found -> lastDueTime(job, time -> true)).map(Date::from)
                .orElse(null));
    }

    void trigger(JobKey key, String payload) throws JobPersistenceException {
        if (!byJob.containsKey(key)) {
            throw new JobPersistenceException("there is no job " + key);
        }
        clientOnceDeclared().trigger(byJob.get(key), payload);
    }

    /** The latest due time that {@code counts} accepts, of the job's runs that have started. */
    Optional<Instant> lastDueTime(String job, Predicate<Instant> counts) {
        for (int most : RUNS_TO_READ) {
            List<Run> runs = client.get().runs(job, most);
            Optional<Instant> last = runs.stream()
                    .filter(run -> run.state() != Run.State.PENDING && run.state() != Run.State.SKIPPED)
                    .map(Run::dueTime).filter(counts).max(Comparator.naturalOrder());
            if (last.isPresent() || runs.size() < most) {
                return last;
            }
        }
        return Optional.empty();
    }

    /** A call right after the first start must not overtake the declaration. If the wait fails, the call says why. */
    private QuorateClient clientOnceDeclared() {
        try {
            readiness.await(TIME_TO_DECLARE);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        return client.get();
    }
}
