package io.quorate;

import com.google.gson.JsonObject;
import java.util.List;

/**
 * Why a worker has paused a job. The cluster stores the text as the pause's actor, so {@code quorate why} shows it, and
 * every worker can tell such a pause from an operator's.
 */
final class PauseReason {
    static final String UNSERVED = "no instance has its code";
    /** It lasts for one declaration. */
    static final String RESCHEDULING = "its schedule is changing";
    /** The actor of a worker's resume. */
    static final String SERVED_AGAIN = "an instance has its code again";
    private static final String WAITING = "it waits for ";
    private static final String DISPLACED = "its schedule has gone to ";
    /** The cluster's limit on an actor. */
    private static final int MOST_CHARACTERS = 200;

    private PauseReason() {}

    static String waitingFor(List<String> jobs) {
        return clipped(WAITING + String.join(" and ", jobs)
                + ", which may do the same work, to leave every instance; a resume would run both");
    }

    static String displacedBy(String job) {
        return clipped(DISPLACED + job);
    }

    static boolean has(JsonObject job, String reason) {
        return pausedBy(job).endsWith("(" + reason + ")");
    }

    static boolean isWaiting(JsonObject job) {
        return isWait(pausedBy(job));
    }

    static boolean isWait(String by) {
        return by.contains("(" + WAITING);
    }

    static boolean isWorkersResume(String by) {
        return by.endsWith("(" + SERVED_AGAIN + ")");
    }

    /** Whether it is paused, and by a worker. */
    static boolean isOurs(JsonObject job) {
        return has(job, UNSERVED) || has(job, RESCHEDULING) || isWaiting(job)
                || pausedBy(job).contains("(" + DISPLACED);
    }

    private static String pausedBy(JsonObject job) {
        String by = new Job(job).isPaused() ? Json.text(job.getAsJsonObject("status"), "paused_by") : null;
        return by == null ? "" : by;
    }

    private static String clipped(String text) {
        int characters = Math.min(MOST_CHARACTERS, text.codePointCount(0, text.length()));
        return text.substring(0, text.offsetByCodePoints(0, characters));
    }
}
