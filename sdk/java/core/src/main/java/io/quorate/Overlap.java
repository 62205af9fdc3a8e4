package io.quorate;

/** What a shard does when it is due while its last run is still going. */
public enum Overlap {
    /** It waits, in order. */
    QUEUE,
    /** Only the newest waits. */
    LATEST,
    /** It is skipped. */
    SKIP,
    /** The old attempt is cancelled, and the new one starts once that has ended. */
    REPLACE,
    /** It starts. */
    ALLOW
}
