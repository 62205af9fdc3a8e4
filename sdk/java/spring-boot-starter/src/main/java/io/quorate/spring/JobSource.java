package io.quorate.spring;

import io.quorate.Job;
import io.quorate.JobHandler;
import java.util.Map;

/** A bean that adds jobs to the application's worker, as the modules for ElasticJob and Quartz do. */
@FunctionalInterface
public interface JobSource {
    /** The jobs to declare, each with its handler. It is called as the worker starts, and throws to stop the start. */
    Map<Job, JobHandler> jobs();
}
