package io.quorate.quartz;

import io.quorate.AttemptListener;
import io.quorate.JobContext;
import io.quorate.QuorateClient;
import io.quorate.StopReason;
import io.quorate.spring.JobSource;
import io.quorate.spring.QuorateJobs;
import io.quorate.spring.ServedJob;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArraySet;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.springframework.context.ApplicationContext;
import org.springframework.scheduling.quartz.SchedulerFactoryBean;

/** The jobs of the context's Quartz schedulers, for the application's worker to declare and serve. */
final class QuartzJobSource implements JobSource, AttemptListener {
    private final ApplicationContext context;
    private final Set<SpringScheduler> served = new CopyOnWriteArraySet<>();

    QuartzJobSource(ApplicationContext context) {
        this.context = context;
    }

    @Override
    public String name() {
        return "Quartz";
    }

    @Override
    public List<ServedJob> jobs() {
        context.getBeansOfType(Scheduler.class).forEach((name, scheduler) -> {
            if (!(scheduler instanceof QuorateScheduler)) {
                throw new IllegalStateException("the Quartz scheduler " + name + " would still fire on every instance;"
                        + " make it with a SchedulerFactoryBean, and give that no SchedulerFactory of its own");
            }
        });
        List<ServedJob> jobs = new ArrayList<>();
        for (SchedulerFactoryBean bean : context.getBeansOfType(SchedulerFactoryBean.class).values()) {
            if (bean.getScheduler() instanceof SpringScheduler) {
                add((SpringScheduler) bean.getScheduler(), bean.isAutoStartup(), jobs);
            }
        }
        return jobs;
    }

    @Override
    public void onStop(JobContext attempt, StopReason reason) {
        served.forEach(scheduler -> scheduler.runner.onStop(attempt, reason));
    }

    /** A scheduler that does not start can still trigger and pause the jobs that other instances run. */
    private void add(SpringScheduler scheduler, boolean starts, List<ServedJob> jobs) {
        try {
            List<ServedJob> own = scheduler.declare(() -> context.getBean(QuorateClient.class),
                    timeout -> context.getBean(QuorateJobs.class).awaitReady(timeout),
                    starts && !context.getBean(QuorateJobs.class).startsPaused());
            if (starts) {
                jobs.addAll(own);
                served.add(scheduler);
            } else {
                scheduler.refuseToStart();
                QuorateScheduler.LOG.warning("The Quartz scheduler " + scheduler.getSchedulerName() + " has"
                        + " auto-startup off, so this instance neither declares nor runs its jobs");
            }
        } catch (SchedulerException e) {
            throw new IllegalStateException("cannot read the Quartz scheduler's jobs: " + e.getMessage(), e);
        }
    }
}
