/**
 * Runs Quartz's jobs on Quorate. The application keeps a real Quartz scheduler, with its job factory, listeners and
 * plugins, but that scheduler never fires a trigger by itself.
 *
 * <p>{@code QuorateJobStore} holds the jobs and triggers. At the start, {@code Declarations} and {@code Timing} turn
 * each trigger into a job of the cluster. When the cluster hands this instance an attempt, {@code TriggerRunner} runs
 * it through Quartz's own {@code JobRunShell}.
 */
package io.quorate.quartz;
