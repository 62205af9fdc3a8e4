package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiPredicate;

/**
 * Decides which of a group's jobs to pause because no worker has their handler, and which to resume because this one
 * has. It has no I/O or clock, and reads jobs and workers in the API's JSON.
 *
 * <p>It pauses where it could delete, so that a wrong guess loses nothing: the job keeps its history and its alerts,
 * and the next worker with the handler resumes it. That covers a rollback, and a worker that was only cut off.
 */
final class UnservedJobs {
    /** It covers the time between two checks. A worker that was cut off for longer must not replay all it missed. */
    private static final long LONGEST_CATCH_UP = 35_000;

    final String mark;
    final long patience;
    final BiPredicate<Job, Job> mayBeRenamed;
    final BiPredicate<Job, Job> sameCode;
    private final String group;
    private Map<String, Long> unservedSince = new HashMap<>();

    UnservedJobs(String group, String mark, long patience, BiPredicate<Job, Job> mayBeRenamed,
            BiPredicate<Job, Job> sameCode) {
        this.group = group;
        this.mark = mark;
        this.patience = patience;
        this.mayBeRenamed = mayBeRenamed;
        this.sameCode = sameCode;
    }

    /** Whether it is a job of this group with the mark. */
    boolean covers(JsonObject job) {
        return job.has("handler") && group.equals(handler(job, "group"))
                && Json.optional(job, "description", JsonElement::getAsString, "").startsWith(mark);
    }

    /** Whether it runs or waits to, and needs a worker other than this one. */
    static boolean dependsOnOthers(JsonObject job, Set<String> ownHandlers) {
        return (!new Job(job).isPaused() || PauseReason.isWaiting(job)) && !ownHandlers.contains(handler(job, "name"));
    }

    static boolean isToResume(JsonObject job, Set<String> servedHandlers) {
        return PauseReason.isOurs(job) && servedHandlers.contains(handler(job, "name"));
    }

    /** Whether this worker has its code, and still nothing will run it until a person resumes it. */
    static boolean staysPaused(JsonObject job, Set<String> ownHandlers) {
        return new Job(job).isPaused() && !PauseReason.isOurs(job) && ownHandlers.contains(handler(job, "name"));
    }

    /** The first instant that may fire after a resume, so that no due time is lost since the handler came back. */
    static Instant resumeFrom(long servedFor, Instant time) {
        return time.minusMillis(Math.min(servedFor, LONGEST_CATCH_UP)).truncatedTo(ChronoUnit.SECONDS);
    }

    /**
     * The names of the jobs that have had no worker at any call for as long as the patience. The time before a job's
     * start does not count, since a worker hides its handler during the initial delay. {@code now} is on the SDK's
     * clock, and {@code time} is the same moment as a date.
     */
    List<String> toPause(List<JsonObject> jobs, List<JsonObject> workers, long now, Instant time) {
        Map<String, Long> unserved = new HashMap<>();
        List<String> overdue = new ArrayList<>();
        for (JsonObject job : jobs) {
            boolean started = !Json.optional(job, "start", Json::instant, time).isAfter(time);
            if (started && workers.stream().noneMatch(worker -> serves(worker, job))) {
                String name = Json.text(job, "name");
                long since = unservedSince.getOrDefault(name, now);
                unserved.put(name, since);
                if (now - since >= patience) {
                    overdue.add(name);
                }
            }
        }
        unservedSince = unserved;
        return overdue;
    }

    /** Time that it could not watch does not count, since workers take a moment to come back after an outage. */
    void reset() {
        unservedSince.clear();
    }

    boolean serves(JsonObject worker, JsonObject job) {
        String namespace = Json.text(worker, "namespace");
        return group.equals(Json.text(worker, "group")) && !"down".equals(Json.text(worker, "state"))
                && (namespace == null || namespace.equals(Json.text(job, "namespace")))
                && Json.list(worker, "handlers", JsonElement::getAsString).contains(handler(job, "name"));
    }

    static String handler(JsonObject job, String field) {
        return Json.text(job.getAsJsonObject("handler"), field);
    }
}
