package io.quorate.quartz;

import io.quorate.Job;
import java.time.Duration;
import org.quartz.JobKey;
import org.quartz.TriggerKey;

/** A job of the cluster, and what it stands for in Quartz. */
final class Declaration {
    final Job job;
    /** The job's name without its trigger's. */
    final String baseName;
    final JobKey jobKey;
    /** Null for a Quartz job that has no trigger. */
    final TriggerKey triggerKey;
    /** See {@link Timing#floats}. */
    final boolean floats;
    /** See {@link Timing#initialDelay}. */
    final Duration initialDelay;

    Declaration(Job job, String baseName, JobKey jobKey, TriggerKey triggerKey, boolean floats,
            Duration initialDelay) {
        this.job = job;
        this.baseName = baseName;
        this.jobKey = jobKey;
        this.triggerKey = triggerKey;
        this.floats = floats;
        this.initialDelay = initialDelay;
    }
}
