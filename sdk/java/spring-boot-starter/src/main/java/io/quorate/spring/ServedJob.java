package io.quorate.spring;

import io.quorate.Job;
import io.quorate.JobHandler;
import io.quorate.QuorateWorker;
import java.time.Duration;

/** A job of a {@link JobSource}, with its handler. */
public final class ServedJob {
    private final Job job;
    private final Duration initialDelay;
    private final JobHandler handler;

    /** The instance takes none of its runs during the initial delay, which may be zero. */
    public ServedJob(Job job, Duration initialDelay, JobHandler handler) {
        this.job = job;
        this.initialDelay = initialDelay;
        this.handler = handler;
    }

    /** Has a worker declare and serve it. */
    public void addTo(QuorateWorker.Builder worker) {
        if (initialDelay.isZero()) {
            // With an initial delay, the worker would choose the job's start.
            worker.job(job, handler);
        } else {
            worker.job(job, initialDelay, handler);
        }
    }

    ServedJob marked(String mark) {
        String text = job.description() == null ? job.name() : job.description();
        return new ServedJob(job.description(mark + text), initialDelay, handler);
    }
}
