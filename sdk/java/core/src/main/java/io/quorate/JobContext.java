package io.quorate;

import java.time.Instant;

/** What an attempt is for. Any thread may use it. */
public interface JobContext {
    /** The job's name. */
    String job();

    /** The job's namespace. */
    String namespace();

    /** The run's id. */
    String run();

    /** When the run was due, also in a retry, a re-run or a backfill. */
    Instant dueTime();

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

    /** Why it has been told to stop, or null. */
    StopReason stopReason();

    /** Whether it has been told to stop. Unlike the thread's interrupt flag, no library can clear this. */
    default boolean isStopped() {
        return stopReason() != null;
    }

    /** Adds a line to the attempt's output, which {@code quorate logs} shows. It never waits for the network. */
    void log(String line);
}
