package io.quorate.spring;

import java.util.List;

/** A bean that adds jobs to the application's worker, as the modules for ElasticJob and Quartz do. */
public interface JobSource {
    /** Such as {@code Quartz}. Its jobs' descriptions start with it, by which a later version knows removed ones. */
    String name();

    /** The jobs to declare and serve. It is called as the worker starts, and throws to stop the start. */
    List<ServedJob> jobs();

    /**
     * Whether a job that only older instances have may be this job of this version under another name. If that is new,
     * it waits until those instances are gone.
     */
    default boolean mayBeRenamed(String oldJob, String ownJob) {
        return false;
    }

    /** How many slots its jobs may fill while they wait for each other. The default of the worker grows by this. */
    default int slots() {
        return 0;
    }
}
