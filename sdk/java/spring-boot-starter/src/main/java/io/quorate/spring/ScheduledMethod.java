package io.quorate.spring;

import io.quorate.Job;
import io.quorate.Missed;
import io.quorate.Overlap;
import io.quorate.Placement;
import io.quorate.QuorateWorker;
import java.lang.reflect.Method;
import java.time.Duration;
import java.time.ZoneId;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import org.springframework.core.annotation.AnnotatedElementUtils;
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
    private static final Duration DEFAULT_GRACE = Duration.ofSeconds(30);
    private static final Pattern POSITION = Pattern.compile("-\\d+$");

    private final String bean;
    private final Method method;
    private final int position;
    private final Task task;
    private final ScheduledWork work;
    private final ZoneId zone;

    /** The position counts a method's annotations from 1. A blank zone is the JVM's. */
    ScheduledMethod(String bean, Method method, int position, Task task, ScheduledWork work, String zone) {
        this.bean = bean;
        this.method = method;
        this.position = position;
        this.task = task;
        this.work = work;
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

    /**
     * Whether a job may be one of these methods under an earlier name. It is not if its method is still in the code and
     * this instance does not schedule it: then it belongs to instances with other profiles or settings.
     */
    static boolean mayBeRenamed(Job job, String group, List<ScheduledMethod> methods, ClassLoader loader) {
        String place = job.description().substring(mark(group).length());
        int dot = place.lastIndexOf('.');
        if (dot < 0 || methods.stream().anyMatch(each -> BeanMethods.place(each.method).equals(place))) {
            return true;
        }
        try {
            return Arrays.stream(ClassUtils.forName(place.substring(0, dot), loader).getDeclaredMethods())
                    .noneMatch(each -> BeanMethods.place(each).equals(place) && annotations(each) != null);
        } catch (ClassNotFoundException | LinkageError e) {
            return true;
        }
    }

    /**
     * Whether they are annotations of one method, whose names differ only in a number at the end. The description alone
     * would also match another bean of the same class, which is other work.
     */
    static boolean sameCode(Job one, Job other) {
        return one.description().equals(other.description()) && POSITION.matcher(one.name()).replaceFirst("")
                .equals(POSITION.matcher(other.name()).replaceFirst(""));
    }

    void addTo(QuorateWorker.Builder worker, String group) {
        try {
            long initialDelay = task instanceof IntervalTask ? ((IntervalTask) task).getInitialDelay() : 0;
            worker.job(job(group), Duration.ofMillis(initialDelay), work.handler);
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
            // Spring looks for the next time only once a call has returned, and never makes up for one that it missed.
            String cron = SpringCron.checked(((CronTask) task).getExpression());
            job = job.cron(cron, "spring").timezone(zone.getId())
                    .overlap(work.overlaps ? Overlap.ALLOW : Overlap.SKIP).missed(Missed.SKIP);
            // With a grace no longer than the gap between two times, only the newest can be waiting after an outage.
            Duration gap = SpringCron.shortestGap(cron);
            return gap.compareTo(DEFAULT_GRACE) < 0 ? job.grace(gap) : job;
        }
        Duration interval = Duration.ofMillis(((IntervalTask) task).getInterval());
        if (interval.compareTo(SHORTEST_INTERVAL) < 0 || interval.compareTo(LONGEST_INTERVAL) > 0) {
            throw new IllegalArgumentException(
                    "its interval is " + interval.toMillis() + " ms, and must be from 100 ms to 3660 days");
        }
        if (!(task instanceof FixedRateTask) && !work.delaysFromStart) {
            return job.delay(interval);
        }
        return work.overlaps ? job.every(interval).overlap(Overlap.ALLOW) : job.every(interval);
    }
}
