package io.quorate.quartz;

import io.quorate.QuorateException;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.quartz.Calendar;
import org.quartz.JobDetail;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.ObjectAlreadyExistsException;
import org.quartz.Trigger.CompletedExecutionInstruction;
import org.quartz.Trigger.TriggerState;
import org.quartz.TriggerKey;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.simpl.RAMJobStore;
import org.quartz.spi.OperableTrigger;
import org.quartz.utils.Key;

/**
 * Holds a scheduler's jobs and triggers, and never fires one. Once they are declared, pausing and resuming go to the
 * cluster, and other changes are refused, since they would reach only this instance.
 *
 * <p>It is public only so that Quartz can create it. Use {@link QuorateSchedulerFactory}.
 */
public final class QuorateJobStore extends RAMJobStore {
    private static final long DEFAULT_MISFIRE_THRESHOLD = 60_000;

    private ReplacedStore replacedStore;
    private volatile ClusterJobs cluster;

    public QuorateJobStore() {
        setMisfireThreshold(DEFAULT_MISFIRE_THRESHOLD);
    }

    void replace(ReplacedStore store) {
        replacedStore = store;
    }

    /** Null if the application kept its jobs in memory. */
    ReplacedStore replacedStore() {
        return replacedStore;
    }

    void declared(ClusterJobs jobs) {
        cluster = jobs;
    }

    /** Null until the jobs are declared. */
    ClusterJobs cluster() {
        return cluster;
    }

    boolean wasPausedBeforeStart(TriggerKey key) throws JobPersistenceException {
        return super.getTriggerState(key) == TriggerState.PAUSED;
    }

    @Override
    public void shutdown() {
        if (replacedStore != null) {
            replacedStore.close();
        }
    }

    @Override
    public List<OperableTrigger> acquireNextTriggers(long noLaterThan, int maxCount, long timeWindow) {
        return Collections.emptyList();
    }

    /** A job that unschedules its triggers pauses them. The base class keeps a stateful job's data. */
    @Override
    public void triggeredJobComplete(OperableTrigger trigger, JobDetail job, CompletedExecutionInstruction next) {
        super.triggeredJobComplete(trigger, job, CompletedExecutionInstruction.NOOP);
        if (next == CompletedExecutionInstruction.SET_TRIGGER_COMPLETE) {
            pauseTrigger(trigger.getKey());
        } else if (next == CompletedExecutionInstruction.SET_ALL_JOB_TRIGGERS_COMPLETE) {
            pauseJob(job.getKey());
        }
    }

    @Override
    public TriggerState getTriggerState(TriggerKey key) throws JobPersistenceException {
        if (cluster == null || !checkExists(key)) {
            return super.getTriggerState(key);
        }
        try {
            return cluster.isPaused(key) ? TriggerState.PAUSED : TriggerState.NORMAL;
        } catch (QuorateException e) {
            throw new JobPersistenceException("cannot read the state of " + key + ": " + e.getMessage(), e);
        }
    }

    @Override
    public void pauseTrigger(TriggerKey key) {
        if (cluster == null) {
            super.pauseTrigger(key);
        } else {
            cluster.pause(key);
        }
    }

    @Override
    public void resumeTrigger(TriggerKey key) {
        if (cluster == null) {
            super.resumeTrigger(key);
        } else {
            cluster.resume(key);
        }
    }

    /** The base class would pass over a group that it has paused before, which others may have resumed since. */
    @Override
    public List<String> pauseTriggers(GroupMatcher<TriggerKey> matcher) {
        if (cluster == null) {
            return super.pauseTriggers(matcher);
        }
        Set<TriggerKey> keys = getTriggerKeys(matcher);
        keys.forEach(this::pauseTrigger);
        return groups(keys);
    }

    @Override
    public List<String> pauseJobs(GroupMatcher<JobKey> matcher) {
        if (cluster == null) {
            return super.pauseJobs(matcher);
        }
        Set<JobKey> keys = getJobKeys(matcher);
        keys.forEach(this::pauseJob);
        return groups(keys);
    }

    @Override
    public void storeJob(JobDetail job, boolean replace) throws ObjectAlreadyExistsException {
        requireUndeclared("add the job " + job.getKey());
        super.storeJob(job, replace);
    }

    @Override
    public boolean removeJob(JobKey key) {
        requireUndeclared("delete the job " + key);
        return super.removeJob(key);
    }

    @Override
    public void storeTrigger(OperableTrigger trigger, boolean replace) throws JobPersistenceException {
        requireUndeclared("add the trigger " + trigger.getKey());
        super.storeTrigger(trigger, replace);
    }

    @Override
    public boolean replaceTrigger(TriggerKey key, OperableTrigger trigger) throws JobPersistenceException {
        requireUndeclared("reschedule the trigger " + key);
        return super.replaceTrigger(key, trigger);
    }

    @Override
    public boolean removeTrigger(TriggerKey key) {
        requireUndeclared("delete the trigger " + key);
        return super.removeTrigger(key);
    }

    @Override
    public void storeCalendar(String name, Calendar calendar, boolean replace, boolean updateTriggers)
            throws ObjectAlreadyExistsException {
        requireUndeclared("set the calendar " + name);
        super.storeCalendar(name, calendar, replace, updateTriggers);
    }

    private void requireUndeclared(String change) {
        if (cluster != null) {
            throw new UnsupportedOperationException("cannot " + change + ": Quorate takes a scheduler's jobs as it"
                    + " starts. Do this before then, or use the jobs and timers of QuorateClient");
        }
    }

    private static List<String> groups(Set<? extends Key<?>> keys) {
        return keys.stream().map(key -> key.getGroup()).distinct().collect(Collectors.toList());
    }
}
