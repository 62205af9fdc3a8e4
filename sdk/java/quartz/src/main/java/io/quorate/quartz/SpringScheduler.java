package io.quorate.quartz;

import io.quorate.spring.ServedJob;
import org.quartz.JobDetail;
import org.quartz.SchedulerException;
import org.quartz.core.QuartzScheduler;
import org.springframework.scheduling.quartz.SchedulerFactoryBean;
import org.springframework.util.MethodInvoker;

/** The scheduler of a {@code SchedulerFactoryBean}, whose jobs the application's one worker serves. */
final class SpringScheduler extends QuorateScheduler {
    private volatile boolean unserved;

    private SpringScheduler(QuartzScheduler quartz, QuorateJobStore store) {
        super(quartz, store);
    }

    /** The worker has started without its jobs, so starting it later would do nothing. */
    void refuseToStart() {
        unserved = true;
    }

    @Override
    public void start() throws SchedulerException {
        requireServed();
        super.start();
    }

    @Override
    public void startDelayed(int seconds) throws SchedulerException {
        requireServed();
        super.startDelayed(seconds);
    }

    /** The target of a {@code MethodInvokingJobDetailFactoryBean} may be {@code @Async}. */
    @Override
    ServedJob followed(JobDetail detail, ServedJob job) {
        Object invoker = detail.getJobDataMap().get("methodInvoker");
        Object target = invoker instanceof MethodInvoker ? ((MethodInvoker) invoker).getTargetObject() : null;
        return target == null ? job : job.calling(target, ((MethodInvoker) invoker).getPreparedMethod());
    }

    private void requireServed() throws SchedulerException {
        if (unserved) {
            throw new SchedulerException("cannot start the scheduler " + getSchedulerName() + " by hand: Quorate takes"
                    + " its jobs as the application starts. Turn its auto-startup on");
        }
    }

    /** Spring creates it from its class. */
    static final class Factory extends BaseSchedulerFactory {
        @Override
        QuorateScheduler newScheduler(QuartzScheduler quartz, QuorateJobStore store) {
            if (store.replacedStore() != null) {
                // Spring offers its data source only while it makes the scheduler.
                store.replacedStore().useSpringSource(SchedulerFactoryBean.getConfigTimeDataSource());
            }
            return new SpringScheduler(quartz, store);
        }
    }
}
