package io.quorate;

/** Hears of every attempt on a worker. What it throws is logged, and changes no result. */
public interface AttemptListener {
    /** Called on the handler's thread, before the handler. */
    default void onStart(JobContext context) {}

    /** Called on the handler's thread once for each start, however it ended, before the result is reported. */
    default void onComplete(JobContext context, Outcome outcome) {}

    /**
     * Called on another thread when a started attempt is told to stop, so it can end what an interrupt cannot, such as
     * a query. A handler that obeys at once may complete first.
     */
    default void onStop(JobContext context, StopReason reason) {}
}
