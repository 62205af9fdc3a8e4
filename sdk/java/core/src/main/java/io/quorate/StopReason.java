package io.quorate;

/** Why an attempt was told to stop. */
public enum StopReason {
    /** Its run was cancelled, or replaced by a newer one. */
    CANCELLED,
    /** The job's timeout has passed. */
    TIMEOUT,
    /** The worker is cut off and its hold is running out, or it was replaced. A rival may soon start. */
    WORKER_LOST,
    /** The worker is closing, and its drain time has passed. */
    WORKER_STOPPED
}
