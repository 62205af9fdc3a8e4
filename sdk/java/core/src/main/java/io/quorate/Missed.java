package io.quorate;

/** What becomes of due times that are older than the job's grace. */
public enum Missed {
    /** The newest runs, if nothing newer waits. */
    LATEST,
    /** All run, in order. */
    ALL,
    /** They are skipped. */
    SKIP
}
