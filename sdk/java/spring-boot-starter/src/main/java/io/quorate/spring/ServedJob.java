package io.quorate.spring;

import io.quorate.Job;
import io.quorate.JobHandler;
import io.quorate.Overlap;
import io.quorate.QuorateWorker;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** A job of a {@link JobSource}, with its handler. */
public final class ServedJob {
    private final Job job;
    private final JobCode code;
    private final Duration initialDelay;
    private final JobHandler handler;

    /**
     * The job runs the class {@code type}. Jobs with the same {@code work} are schedules of one piece of work, as the
     * triggers of a Quartz job are. If they have the same {@code data} too, one that is rescheduled displaces one that
     * is removed. The instance takes none of its runs during the initial delay, which may be zero.
     */
    public ServedJob(Job job, Class<?> type, String work, Map<String, String> data, Duration initialDelay,
            JobHandler handler) {
        this(job, new JobCode(type.getName(), work, data), initialDelay, handler);
    }

    private ServedJob(Job job, JobCode code, Duration initialDelay, JobHandler handler) {
        this.job = job;
        this.code = code;
        this.initialDelay = initialDelay;
        this.handler = handler;
    }

    /**
     * For a handler that calls this method of a bean once. If that is {@code @Async}, an attempt then lasts as long as
     * the method and fails with it, and runs may overlap, as they did under a scheduler that saw each end at once.
     */
    public ServedJob calling(Object bean, Method method) {
        AdvisedMethod advised = new AdvisedMethod(bean, method);
        return new ServedJob(advised.isAsync() ? job.overlap(Overlap.ALLOW) : job, code, initialDelay,
                advised.awaited(handler));
    }

    private void addTo(QuorateWorker.Builder worker) {
        if (initialDelay.isZero()) {
            // With an initial delay, the worker would choose the job's start.
            worker.job(job, handler);
        } else {
            worker.job(job, initialDelay, handler);
        }
    }

    /**
     * Has a worker declare and serve the jobs of one scheduler, such as {@code Quartz}, and pause those that the
     * application no longer has. It knows them by the start of their descriptions.
     */
    public static void addAll(QuorateWorker.Builder worker, String scheduler, String group, List<ServedJob> jobs,
            Duration pauseAfter, ClassLoader loader) {
        String mark = scheduler + " in " + group + ": ";
        jobs.forEach(each -> each.marked(mark).addTo(worker));
        Set<String> work = jobs.stream().map(each -> each.code.name).collect(Collectors.toSet());
        worker.pauseUnserved(mark, pauseAfter, (old, own) -> JobCode.mayBeRenamed(old, own, work, loader),
                JobCode::sameCode);
    }

    private ServedJob marked(String mark) {
        String text = job.description() == null ? job.name() : job.description();
        return new ServedJob(job.description(mark + text + code.ending()), code, initialDelay, handler);
    }
}
