package io.quorate.quartz;

import io.quorate.AttemptListener;
import io.quorate.JobContext;
import io.quorate.StopReason;
import java.io.IOException;
import java.time.Instant;
import java.util.Date;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.quartz.Calendar;
import org.quartz.CronTrigger;
import org.quartz.JobDataMap;
import org.quartz.JobDetail;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.TriggerBuilder;
import org.quartz.core.QuartzScheduler;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.TriggerFiredBundle;

/** Turns the attempts that this instance is given into firings of its Quartz scheduler. */
final class TriggerRunner implements AttemptListener {
    private static final long STANDBY_POLL_MILLIS = 100;

    private final Scheduler scheduler;
    private final QuartzScheduler quartz;
    private final QuorateJobStore store;
    private final Instant created = Instant.now();
    private final Map<Long, Firing> runningByFence = new ConcurrentHashMap<>();

    TriggerRunner(Scheduler scheduler, QuartzScheduler quartz, QuorateJobStore store) {
        this.scheduler = scheduler;
        this.quartz = quartz;
        this.store = store;
        quartz.addInternalJobListener(new Firing.Recorder());
    }

    void fire(Declaration declaration, JobContext attempt)
            throws SchedulerException, InterruptedException, IOException {
        OperableTrigger trigger = trigger(declaration, attempt);
        Calendar calendar =
                trigger.getCalendarName() == null ? null : store.retrieveCalendar(trigger.getCalendarName());
        if (!attempt.isManual() && !isIncluded(calendar, attempt.dueTime())) {
            attempt.skip("the calendar " + trigger.getCalendarName() + " excludes this time");
            return;
        }
        if (!attempt.isManual() && isBeforeStart(trigger, attempt.dueTime())) {
            attempt.skip("the trigger starts at " + trigger.getStartTime().toInstant());
            return;
        }
        while (quartz.isInStandbyMode()) {
            Thread.sleep(STANDBY_POLL_MILLIS);
        }
        run(store.retrieveJob(declaration.jobKey), trigger, calendar, attempt);
    }

    @Override
    public void onStop(JobContext attempt, StopReason reason) {
        Firing firing = runningByFence.get(attempt.fence());
        if (firing != null) {
            firing.interrupt();
        }
    }

    private void run(JobDetail detail, OperableTrigger trigger, Calendar calendar, JobContext attempt)
            throws SchedulerException {
        Date due = Date.from(attempt.dueTime());
        trigger.setNextFireTime(due);
        // As a store does, this makes the due time the trigger's previous one, and finds its next.
        trigger.triggered(calendar);
        trigger.setFireInstanceId(Long.toUnsignedString(attempt.fence()));
        boolean recovering = detail.requestsRecovery() && attempt.attempt() > 1;
        if (recovering) {
            JobDataMap data = trigger.getJobDataMap();
            data.put(Scheduler.FAILED_JOB_ORIGINAL_TRIGGER_NAME, trigger.getKey().getName());
            data.put(Scheduler.FAILED_JOB_ORIGINAL_TRIGGER_GROUP, trigger.getKey().getGroup());
            data.putAsString(Scheduler.FAILED_JOB_ORIGINAL_TRIGGER_FIRETIME_IN_MILLISECONDS, due.getTime());
            data.putAsString(Scheduler.FAILED_JOB_ORIGINAL_TRIGGER_SCHEDULED_FIRETIME_IN_MILLISECONDS, due.getTime());
        }
        TriggerFiredBundle bundle = new TriggerFiredBundle(detail, trigger, calendar, recovering, new Date(), due, null,
                trigger.getNextFireTime());
        Firing firing = new Firing(scheduler, bundle, attempt, () -> store.cluster()
                .lastDueTime(attempt.job(), time -> time.isBefore(attempt.dueTime()))
                .map(Date::from).orElse(null));
        firing.initialize(quartz);
        runningByFence.put(attempt.fence(), firing);
        try {
            firing.execute();
        } finally {
            runningByFence.remove(attempt.fence());
        }
    }

    /** A copy of the declared trigger. A run with a payload gets one of its own, as from Quartz's triggerJob. */
    private OperableTrigger trigger(Declaration declaration, JobContext attempt) throws IOException {
        Date due = Date.from(attempt.dueTime());
        if (declaration.triggerKey == null || attempt.payload() != null) {
            return (OperableTrigger) TriggerBuilder.newTrigger().withIdentity("MT_" + attempt.run())
                    .forJob(declaration.jobKey).startAt(due)
                    .usingJobData(Payload.read(attempt.payload() == null ? "" : attempt.payload())).build();
        }
        OperableTrigger trigger = store.retrieveTrigger(declaration.triggerKey);
        if (declaration.floats && (trigger.getEndTime() == null || !due.after(trigger.getEndTime()))) {
            // So that its next time is the one that the cluster has.
            trigger.setStartTime(due);
        }
        return trigger;
    }

    /**
     * A due time that no other instance took during this one's initial delay arrives here once that has ended.
     * A time from before this scheduler existed is a missed one, which does run.
     */
    private boolean isBeforeStart(OperableTrigger trigger, Instant due) {
        return trigger instanceof CronTrigger && due.isAfter(created)
                && due.isBefore(trigger.getStartTime().toInstant());
    }

    private static boolean isIncluded(Calendar calendar, Instant time) {
        return calendar == null || calendar.isTimeIncluded(time.toEpochMilli());
    }
}
