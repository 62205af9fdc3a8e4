package io.quorate.tests;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import org.quartz.DisallowConcurrentExecution;
import org.quartz.InterruptableJob;
import org.quartz.Job;
import org.quartz.JobDataMap;
import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.PersistJobDataAfterExecution;

/** Job classes that know only Quartz. Each reports its context as it starts. */
public final class QuartzJobs {
    static final BlockingQueue<JobExecutionContext> STARTED = new LinkedBlockingQueue<>();

    private QuartzJobs() {}

    /** It does nothing else. */
    public static class Plain implements Job {
        @Override
        public void execute(JobExecutionContext context) throws JobExecutionException {
            STARTED.add(context);
        }
    }

    /** It ignores its thread's interrupt, and ends only on Quartz's. */
    public static class Blocking implements InterruptableJob {
        private final Semaphore interrupted = new Semaphore(0);

        @Override
        public void execute(JobExecutionContext context) {
            STARTED.add(context);
            interrupted.acquireUninterruptibly();
        }

        @Override
        public void interrupt() {
            interrupted.release();
        }
    }

    /** One at a time. */
    @DisallowConcurrentExecution
    public static class Alone extends Blocking {}

    /** It counts its firings in its data. */
    @PersistJobDataAfterExecution
    @DisallowConcurrentExecution
    public static class Counting extends Plain {
        @Override
        public void execute(JobExecutionContext context) throws JobExecutionException {
            JobDataMap data = context.getJobDetail().getJobDataMap();
            data.put("count", (Integer) data.getOrDefault("count", 0) + 1);
            super.execute(context);
        }
    }

    /** It asks to be refired as often as its data says, and then to be unscheduled. */
    public static class Failing implements Job {
        @Override
        public void execute(JobExecutionContext context) throws JobExecutionException {
            if (context.getRefireCount() < 10) {
                STARTED.add(context);
            }
            JobExecutionException failure = new JobExecutionException("the printer is out of paper");
            failure.setRefireImmediately(context.getRefireCount() < context.getMergedJobDataMap().getInt("refires"));
            failure.setUnscheduleAllTriggers(true);
            throw failure;
        }
    }
}
