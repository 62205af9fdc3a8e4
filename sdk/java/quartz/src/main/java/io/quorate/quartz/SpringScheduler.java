package io.quorate.quartz;

import io.quorate.spring.ServedJob;
import java.util.Map;
import org.quartz.JobDetail;
import org.quartz.SchedulerException;
import org.quartz.core.QuartzScheduler;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.scheduling.quartz.SchedulerFactoryBean;
import org.springframework.util.MethodInvoker;

/** The scheduler of a {@code SchedulerFactoryBean}, whose jobs the application's one worker serves. */
final class SpringScheduler extends QuorateScheduler {
    private static final String INVOKER = "methodInvoker";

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

    /** All jobs of a {@code MethodInvokingJobDetailFactoryBean} have Spring's class, whatever they call. */
    @Override
    Class<?> classOf(JobDetail detail) {
        MethodInvoker invoker = invoker(detail);
        if (invoker == null) {
            return super.classOf(detail);
        }
        Object target = invoker.getTargetObject();
        return target == null ? invoker.getTargetClass() : AopProxyUtils.ultimateTargetClass(target);
    }

    /** The method's name is left out, since it may be renamed along with its job. */
    @Override
    Map<String, Object> dataOf(JobDetail detail) {
        Map<String, Object> data = super.dataOf(detail);
        MethodInvoker invoker = invoker(detail);
        if (invoker != null) {
            data.put(INVOKER, invoker.getArguments());
        }
        return data;
    }

    /** The target of a {@code MethodInvokingJobDetailFactoryBean} may be {@code @Async}. */
    @Override
    ServedJob followed(JobDetail detail, ServedJob job) {
        MethodInvoker invoker = invoker(detail);
        Object target = invoker == null ? null : invoker.getTargetObject();
        return target == null ? job : job.calling(target, invoker.getPreparedMethod());
    }

    private static MethodInvoker invoker(JobDetail detail) {
        Object invoker = detail.getJobDataMap().get(INVOKER);
        return invoker instanceof MethodInvoker ? (MethodInvoker) invoker : null;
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
