package io.quorate;

/** How a round's parents must have ended for their child to run. */
public enum When {
    /** All succeeded. */
    SUCCEEDED,
    /** All have ended, and one failed or was lost. */
    FAILED,
    /** All have ended, in any way. */
    FINISHED
}
