package io.quorate.spring;

import io.quorate.Job;
import io.quorate.Missed;
import io.quorate.Overlap;
import io.quorate.Placement;
import io.quorate.QuorateWorker;
import java.lang.reflect.Method;
import java.time.Duration;
import java.time.ZoneId;
import java.util.Set;
import java.util.logging.Logger;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.scheduling.annotation.Schedules;
import org.springframework.scheduling.config.CronTask;
import org.springframework.scheduling.config.FixedRateTask;
import org.springframework.scheduling.config.IntervalTask;
import org.springframework.scheduling.config.Task;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;
import org.springframework.util.StringValueResolver;

/** One {@code @Scheduled} annotation as Spring has read it, and the job that it becomes. */
final class ScheduledMethod {
    private static final Duration SHORTEST_INTERVAL = Duration.ofMillis(100);
    private static final Duration LONGEST_INTERVAL = Duration.ofDays(3660);
    private static final String DETACHED =
            "is @Async or reactive, so a run may end before its work does, and does not fail when that fails";

    private final String bean;
    private final Class<?> type;
    private final Method method;
    private final int position;
    private final Task task;
    private final ZoneId zone;

    /** The position counts a method's annotations from 1. A blank zone is the JVM's. */
    ScheduledMethod(String bean, Class<?> type, Method method, int position, Task task, String zone) {
        this.bean = bean;
        this.type = type;
        this.method = method;
        this.position = position;
        this.task = task;
        this.zone = task instanceof CronTask && StringUtils.hasText(zone)
                ? StringUtils.parseTimeZoneString(zone).toZoneId() : ZoneId.systemDefault();
    }

    /** Those of a method, repeated and composed ones included, or null if it has none. */
    static Set<Scheduled> annotations(Method method) {
        Set<Scheduled> all =
                AnnotatedElementUtils.getMergedRepeatableAnnotations(method, Scheduled.class, Schedules.class);
        return all.isEmpty() ? null : all;
    }

    static boolean isDisabled(Scheduled scheduled, StringValueResolver resolver) {
        return Scheduled.CRON_DISABLED.equals(resolver.resolveStringValue(scheduled.cron()));
    }

    /** How the description of each such job starts, by which a later version knows the jobs of removed methods. */
    static String mark(String group) {
        return "@Scheduled in " + group + ": ";
    }

    static IllegalStateException cannotMove(String bean, Method method, String reason, Throwable cause) {
        return new IllegalStateException("@Scheduled on " + BeanMethods.place(method) + " cannot become a job: "
                + reason + ". To leave it to Spring, add @EveryInstance, or set quorate.every-instance=" + bean + "."
                + method.getName(), cause);
    }

    void addTo(QuorateWorker.Builder worker, String group) {
        boolean detached = isDetached();
        if (detached) {
            Logger.getLogger("io.quorate").warning(BeanMethods.place(method) + " " + DETACHED);
        }
        try {
            long initialDelay = task instanceof IntervalTask ? ((IntervalTask) task).getInitialDelay() : 0;
            worker.job(job(group), Duration.ofMillis(initialDelay), context -> {
                if (detached) {
                    context.log("quorate: the method " + DETACHED);
                }
                task.getRunnable().run();
            });
        } catch (IllegalArgumentException e) {
            throw cannotMove(bean, method, e.getMessage(), e);
        }
    }

    private Job job(String group) {
        // The bean's name outlasts a move to another package, and tells two beans of one class apart.
        String name = group + "." + bean + "." + method.getName() + (position == 1 ? "" : "-" + position);
        // On one instance, the methods of a bean go on sharing its fields and its locks.
        Job job = Job.named(name).description(mark(group) + BeanMethods.place(method)).placement(Placement.OLDEST);
        if (task instanceof CronTask) {
            // Spring looks for the next time only once a run has ended, and never makes up for a time that it missed.
            return job.cron(SpringCron.checked(((CronTask) task).getExpression()), "spring").timezone(zone.getId())
                    .overlap(Overlap.SKIP).missed(Missed.SKIP);
        }
        Duration interval = Duration.ofMillis(((IntervalTask) task).getInterval());
        if (interval.compareTo(SHORTEST_INTERVAL) < 0 || interval.compareTo(LONGEST_INTERVAL) > 0) {
            throw new IllegalArgumentException(
                    "its interval is " + interval.toMillis() + " ms, and must be from 100 ms to 3660 days");
        }
        return task instanceof FixedRateTask ? job.every(interval) : job.delay(interval);
    }

    private boolean isDetached() {
        boolean reactive = ClassUtils.isPresent("org.reactivestreams.Publisher", Scheduled.class.getClassLoader())
                && ReactiveAdapterRegistry.getSharedInstance().getAdapter(method.getReturnType()) != null;
        return reactive || KotlinDetector.isSuspendingFunction(method)
                || AnnotatedElementUtils.hasAnnotation(method, Async.class)
                || AnnotatedElementUtils.hasAnnotation(type, Async.class);
    }
}
