package io.quorate.spring;

import io.quorate.Missed;
import io.quorate.Overlap;
import io.quorate.Placement;
import io.quorate.When;
import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Declares a job, and serves it with this method of a bean. The method takes nothing or a {@code JobContext}, and
 * fails by throwing. It may return its result: a map, a collection, an array, a string or a number. The attributes are
 * the fields of a job file; one that is left out has the cluster's default.
 * Text may hold {@code ${placeholders}}, and durations read like {@code 500ms}, {@code 90s} or {@code 1h30m}.
 */
@Documented
@Target(ElementType.METHOD)
@Retention(RetentionPolicy.RUNTIME)
public @interface QuorateJob {
    /** The name of the job, and of its handler. */
    String name();

    /** With false it only serves the handler, for jobs that are defined elsewhere. */
    boolean declare() default true;

    /** A note for people. */
    String description() default "";

    /** Trigger: a cron expression of 5, 6 or 7 fields. As for {@code @Scheduled}, {@code -} is none. */
    String cron() default "";

    /** How to read {@code cron}: {@code unix}, {@code quartz} or {@code spring}. By default its shape decides. */
    String dialect() default "";

    /** Trigger: each multiple of this since the Unix epoch. */
    String every() default "";

    /** Trigger: this long after the last run ends. */
    String delay() default "";

    /** Trigger: once in each round, when these jobs' runs of that round have ended as {@code when} asks. */
    String[] after() default {};

    /** How its parents must have ended for it to run. */
    When when() default When.SUCCEEDED;

    /** An IANA name or an offset. The default is the cluster's zone, not the JVM's. */
    String timezone() default "";

    /** Keeps only the due times on the days of this calendar. */
    String calendar() default "";

    /** Starts each run late by a fixed part of this. */
    String jitter() default "";

    /** How many shards. */
    int shards() default 1;

    /** One shard for each parameter. */
    String[] shardParams() default {};

    /** One shard for each string in this parent's result, which is an array. */
    String shardsFrom() default "";

    /** What the method gets as {@code JobContext.param()}. */
    String param() default "";

    /** Which instances get the shards. */
    Placement placement() default Placement.SPREAD;

    /** Labels that an instance must have, each as {@code key=value}. */
    String[] selector() default {};

    /** The most attempts of this job on one instance at once, or 0 for no limit. */
    int perWorker() default 0;

    /** Its attempts take room in this pool, which an operator has defined. */
    String pool() default "";

    /** What a shard does while its last run is still going. */
    Overlap overlap() default Overlap.QUEUE;

    /** How late a due time still starts. */
    String grace() default "";

    /** What becomes of due times older than the grace. */
    Missed missed() default Missed.LATEST;

    /** Further attempts after one fails. */
    int retries() default 0;

    /** The wait before the first retry, which then doubles. */
    String backoff() default "";

    /** Of one attempt. */
    String timeout() default "";

    /** Whether an attempt starts again elsewhere once its instance has been silent for the lease. */
    boolean failover() default false;

    /** How long an instance may be silent before its attempts are lost. */
    String lease() default "";

    /** The most runs of its timers, or shards from a parent, under way at once, or 0 for the default. */
    int concurrency() default 0;

    /** The most attempts of its timers that start in a second, or 0 for no limit. */
    int rate() default 0;

    /** Whether it has series of its own in {@code /v1/metrics}. */
    boolean metrics() default false;

    /** It counts only when the job is created, so a deploy never pauses or resumes one. */
    boolean paused() default false;
}
