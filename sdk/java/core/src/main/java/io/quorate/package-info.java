/**
 * Quorate's Java SDK. {@link io.quorate.QuorateWorker} runs jobs in this process, and
 * {@link io.quorate.QuorateClient} manages jobs, runs and timers.
 *
 * <p>Inside, {@code Session} is the worker protocol as a pure state machine, and {@code SharedSession} gives it a
 * lock and a clock. {@code Engine}, {@code Declarer} and {@code Uploader} make its calls, each over its own
 * {@code Channel}. {@code Pool} runs each {@code Attempt}.
 */
package io.quorate;
