package io.quorate;

import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/**
 * When a job was paused and resumed, and by whom. It shows which jobs have run side by side on purpose, and so are not
 * one job under two names. It has no I/O or clock, and reads the API's JSON.
 */
final class PauseHistory {
    private static final List<String> KINDS = Arrays.asList("created", "paused", "resumed", "deleted", "undeleted");

    final Job job;
    /** Newest first. The cluster may have dropped the oldest. */
    private final List<JsonObject> changes;

    PauseHistory(Job job, List<JsonObject> changes) {
        this.job = job;
        this.changes = changes.stream().filter(change -> KINDS.contains(Json.text(change, "what")))
                .collect(Collectors.toList());
    }

    /**
     * Whether a person has ended this job's wait while the other was active. With {@code orByWorker}, a worker's resume
     * counts too, since a worker pauses any predecessor first. So does the pause that ended a spell of running whose
     * start the cluster has dropped.
     */
    boolean ranBeside(PauseHistory other, boolean orByWorker) {
        for (int i = 0; i < changes.size(); i++) {
            JsonObject change = changes.get(i);
            boolean onPurpose = PauseReason.isWorkersResume(Json.text(change, "by")) ? orByWorker
                    : i + 1 < changes.size() && beginsWait(changes.get(i + 1));
            if (is(change, "resumed") && onPurpose && other.wasActiveAt(Json.instant(change.get("at")))) {
                return true;
            }
        }
        return orByWorker && ranUntilOldestChangeBeside(other);
    }

    private boolean ranUntilOldestChangeBeside(PauseHistory other) {
        if (changes.isEmpty() || Json.optional(status(), "last_run", run -> run, null) == null) {
            return false;
        }
        JsonObject oldest = changes.get(changes.size() - 1);
        // A successor may be resumed within the millisecond of its predecessor's pause.
        return endsActivity(oldest) && other.wasActiveAt(Json.instant(oldest.get("at")).minusMillis(1));
    }

    private boolean wasActiveAt(Instant time) {
        for (JsonObject change : changes) {
            if (!Json.instant(change.get("at")).isAfter(time)) {
                return is(change, "resumed") || is(change, "created") && !beginsWait(change);
            }
        }
        if (Json.instant(status().get("created_at")).isAfter(time)) {
            return false;
        }
        return changes.isEmpty() ? !job.isPaused() : endsActivity(changes.get(changes.size() - 1));
    }

    private JsonObject status() {
        return job.fields().getAsJsonObject("status");
    }

    /** Only a job that is paused already gets a wait as its reason. */
    private static boolean endsActivity(JsonObject change) {
        return is(change, "paused") && !beginsWait(change);
    }

    private static boolean beginsWait(JsonObject change) {
        return PauseReason.isWait(Json.text(change, "by"));
    }

    private static boolean is(JsonObject change, String kind) {
        return kind.equals(Json.text(change, "what"));
    }
}
