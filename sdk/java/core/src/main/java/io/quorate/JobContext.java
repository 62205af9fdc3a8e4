package io.quorate;

import java.time.Instant;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Collections;
import java.util.Map;

/**
 * What an attempt is for. Any thread may use it. The default methods are for the stand-ins that applications' tests
 * have, and describe a job in UTC with no parents.
 */
public interface JobContext {
    /** The job's name. */
    String job();

    /** The job's namespace. */
    String namespace();

    /** The run's id. */
    String run();

    /** When the run was due, also in a retry, a re-run or a backfill. */
    Instant dueTime();

    /** The day of the due time, in the job's zone. */
    default LocalDate date() {
        return localTime().toLocalDate();
    }

    /** The due time, with the offset that the job's zone has then. */
    default OffsetDateTime localTime() {
        return dueTime().atZone(timezone()).toOffsetDateTime();
    }

    /** The job's zone. If this JVM has no rules for it, the due time's offset stands in. */
    default ZoneId timezone() {
        return ZoneOffset.UTC;
    }

    /** The shard, from 0. */
    int shard();

    /** How many shards the run has. */
    int shards();

    /** The shard's parameter, or null. */
    String shardParam();

    /** The parameter that the job gives its handler, or null. */
    String param();

    /** The attempt's number, from 1. */
    int attempt();

    /** It rises with every attempt in the cluster, so a store can refuse the writes of one that was superseded. */
    long fence();

    /** The same for all attempts at one shard of one due time or timer. */
    String idempotencyKey();

    /** This worker's name. */
    String worker();

    /** The timer's key, or null. */
    String timer();

    /** The timer's version, or 0. */
    long timerVersion();

    /** The payload of the timer or the trigger, or null. */
    String payload();

    /** Whether it was triggered by hand. */
    boolean isManual();

    /**
     * What each parent gave in this round, by its name. The first call may wait for the cluster, and throws a
     * {@link QuorateException} after a minute or a stop.
     */
    default Map<String, Results> inputs() {
        return Collections.emptyMap();
    }

    /**
     * Sets the result that the job's children get if the attempt succeeds. It is made of maps, collections, arrays,
     * strings, numbers, booleans and null. Anything else, or more than 1 MiB, throws an
     * {@link IllegalArgumentException}.
     */
    default void setResult(Object value) {
        setResultJson(JsonValues.write(value));
    }

    /** Sets the result as JSON text, such as your own mapper writes. The cluster fails the attempt if it is not. */
    default void setResultJson(String json) {
        throw new UnsupportedOperationException(getClass().getName() + " keeps no result");
    }

    /**
     * Says that the handler does not do this run's work, and adds the reason to the output. The handler should then
     * return. Its shard ends {@code skipped}, with no result, retry or alert. If it throws or is stopped after all,
     * that counts instead.
     */
    default void skip(String why) {
        log("Skipped: " + why);
    }

    /** Why it has been told to stop, or null. */
    StopReason stopReason();

    /** Whether it has been told to stop. Unlike the thread's interrupt flag, no library can clear this. */
    default boolean isStopped() {
        return stopReason() != null;
    }

    /**
     * Adds a line to the attempt's output, which {@code quorate logs} shows. It waits only while the worker holds over
     * 64 MiB of output and the cluster is taking it. A stop or an interrupt ends the wait.
     */
    void log(String line);
}
