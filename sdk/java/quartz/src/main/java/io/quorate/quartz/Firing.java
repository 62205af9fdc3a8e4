package io.quorate.quartz;

import io.quorate.JobContext;
import java.util.Date;
import java.util.function.Supplier;
import org.quartz.InterruptableJob;
import org.quartz.Job;
import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.UnableToInterruptJobException;
import org.quartz.core.JobRunShell;
import org.quartz.core.QuartzScheduler;
import org.quartz.impl.JobExecutionContextImpl;
import org.quartz.listeners.JobListenerSupport;
import org.quartz.spi.TriggerFiredBundle;

/** One attempt, run by Quartz's own shell, which makes the job, calls the listeners and refires when asked. */
final class Firing extends JobRunShell {
    private final JobContext attempt;
    private final Supplier<Date> previousFireTime;
    private boolean ended;
    private JobExecutionException failure;

    Firing(Scheduler scheduler, TriggerFiredBundle bundle, JobContext attempt, Supplier<Date> previousFireTime) {
        super(scheduler, bundle);
        this.attempt = attempt;
        this.previousFireTime = previousFireTime;
    }

    @Override
    public void initialize(QuartzScheduler quartz) throws SchedulerException {
        super.initialize(quartz);
        jec = new Context(this, jec.getJobInstance());
    }

    /** Runs the job on this thread, and throws what it threw, which the shell would only log. */
    void execute() throws SchedulerException {
        run();
        if (!ended) {
            throw new SchedulerException("a Quartz listener threw an exception; the application's log has it");
        }
        if (failure != null) {
            throw failure;
        }
    }

    void interrupt() {
        Job job = jec.getJobInstance();
        try {
            if (job instanceof InterruptableJob) {
                ((InterruptableJob) job).interrupt();
            }
        } catch (UnableToInterruptJobException e) {
            attempt.log("The job cannot be interrupted: " + e);
        }
    }

    /** The shell calls this before each execution, so a job that always asks to be refired can still be stopped. */
    @Override
    protected void begin() throws SchedulerException {
        if (attempt.isStopped()) {
            throw new SchedulerException("its attempt was told to stop: " + attempt.stopReason());
        }
        ended = false;
    }

    /** Tells each firing how its job ended. A scheduler has one, after the application's listeners. */
    static final class Recorder extends JobListenerSupport {
        @Override
        public String getName() {
            return Recorder.class.getName();
        }

        @Override
        public void jobWasExecuted(JobExecutionContext context, JobExecutionException failure) {
            Firing firing = ((Context) context).firing;
            firing.ended = true;
            firing.failure = failure;
        }

        @Override
        public void jobExecutionVetoed(JobExecutionContext context) {
            ((Context) context).firing.attempt.skip("a TriggerListener vetoed it");
            jobWasExecuted(context, null);
        }
    }

    /** Only the cluster knows the previous firing, and it is asked only if a job wants to know. */
    private static final class Context extends JobExecutionContextImpl {
        private static final long serialVersionUID = 1;

        private final transient Firing firing;

        Context(Firing firing, Job job) {
            super(firing.scheduler, firing.firedTriggerBundle, job);
            this.firing = firing;
        }

        @Override
        public Date getPreviousFireTime() {
            return firing.previousFireTime.get();
        }
    }
}
