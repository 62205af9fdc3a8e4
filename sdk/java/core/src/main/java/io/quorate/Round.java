package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.Collections;
import java.util.List;

/** The runs of connected jobs that belong to one due time, as they stood when they were read. */
public final class Round {
    /** How far a round or a step has got. A step is {@code WAITING} until its parents have ended. */
    public enum State { WAITING, PENDING, RUNNING, SUCCEEDED, FAILED, LOST, CANCELLED, SKIPPED, NOT_RUN }

    private final JsonObject fields;
    private final Instant dueTime;
    private final State state;
    private final List<Step> steps;

    Round(JsonObject round) {
        fields = round;
        dueTime = Json.instant(Json.required(round, "scheduled_at"));
        state = Json.constant(round, "state", State.class);
        steps = Collections.unmodifiableList(Json.list(round, "steps", Step::new));
    }

    /** The due time of the job that was asked about. */
    public Instant dueTime() {
        return dueTime;
    }

    /** Once every step has ended, the worst of their ends. */
    public State state() {
        return state;
    }

    /** Whether no step is waiting or under way. */
    public boolean isFinished() {
        return state != State.WAITING && state != State.PENDING && state != State.RUNNING;
    }

    /** One for each connected job, parents first. */
    public List<Step> steps() {
        return steps;
    }

    /** All of it, as the API has it. */
    public String toJson() {
        return fields.toString();
    }

    @Override
    public String toString() {
        return "Round of " + Json.text(fields, "job") + " at " + dueTime + ": " + Json.word(state);
    }

    /** One job's part in a round. */
    public static final class Step {
        private final String job;
        private final String run;
        private final State state;

        private Step(JsonElement json) {
            JsonObject step = json.getAsJsonObject();
            job = Json.required(step, "job").getAsString();
            run = Json.text(step, "run");
            state = Json.constant(step, "state", State.class);
        }

        /** The job's name. */
        public String job() {
            return job;
        }

        /** The id of its run, or null if it has none. */
        public String run() {
            return run;
        }

        /** How far it has got. */
        public State state() {
            return state;
        }

        @Override
        public String toString() {
            return job + ": " + Json.word(state);
        }
    }
}
