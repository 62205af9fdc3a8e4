package io.quorate;

/** Which workers get a job's shards. */
public enum Placement {
    /** The workers in turn. A shard stays put while the workers are the same. */
    SPREAD,
    /** The worker that has been up longest. */
    OLDEST,
    /** Each worker, once. */
    EVERY,
    /** A worker chosen by job, shard and timer key. */
    HASH,
    /** The worker with the fewest attempts. */
    LEAST_BUSY
}
