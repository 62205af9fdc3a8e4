package io.quorate;

/** The code of a job. Returning is success, and throwing is failure. It gives a result through its context. */
@FunctionalInterface
public interface JobHandler {
    /** Makes one attempt at one shard. To stop it, the worker interrupts its thread. */
    void handle(JobContext context) throws Exception;
}
