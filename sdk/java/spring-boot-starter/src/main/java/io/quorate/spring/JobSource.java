package io.quorate.spring;

import java.util.List;

/** A bean that adds jobs to the application's worker, as the modules for ElasticJob and Quartz do. */
public interface JobSource {
    /** Such as {@code Quartz}. Its jobs' descriptions start with it, by which a later version knows removed ones. */
    String name();

    /** The jobs to declare and serve. It is called as the worker starts, and throws to stop the start. */
    List<ServedJob> jobs();

    /** How many slots its jobs may fill while they wait for each other. The default of the worker grows by this. */
    default int slots() {
        return 0;
    }
}
