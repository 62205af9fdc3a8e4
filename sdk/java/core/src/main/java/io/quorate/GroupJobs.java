package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;

/** The calls with which a worker reads, pauses and resumes the jobs of its group that have one mark. */
final class GroupJobs {
    private static final String RECENT_RUNS = "100";
    private static final String RECENT_CHANGES = "1000";

    private final Connection connection;
    private final UnservedJobs unserved;

    GroupJobs(Connection connection, UnservedJobs unserved) {
        this.connection = connection;
        this.unserved = unserved;
    }

    List<Job> list() {
        return all(new Request("GET", "jobs").query("search", unserved.mark)).stream().filter(unserved::covers)
                .map(Job::new).collect(Collectors.toList());
    }

    List<JsonObject> workers() {
        return all(new Request("GET", "workers"));
    }

    List<JsonObject> recentRuns(String job) {
        return recent(job, "runs", RECENT_RUNS);
    }

    List<JsonObject> recentChanges(String job) {
        return recent(job, "changes", RECENT_CHANGES);
    }

    /** Newest first. A job that was deleted has none. */
    private List<JsonObject> recent(String job, String list, String limit) {
        try {
            return connection.send(new Request("GET", "jobs", job, list).query("limit", limit), Channel.TIMEOUT,
                    page -> Json.list(page, "items", JsonElement::getAsJsonObject));
        } catch (QuorateException e) {
            if (e.status() != 404) {
                throw e;
            }
            return Collections.emptyList();
        }
    }

    List<Instant> dueTimes(String job, Instant after, int count) {
        return connection.send(new Request("GET", "jobs", job, "next").query("after", after.toString())
                .query("count", String.valueOf(count)), Channel.TIMEOUT,
                answer -> Json.list(answer, "times", Json::instant));
    }

    /** Runs a due time by hand, and only once however many workers ask. */
    void trigger(String job, Instant due) {
        send(Trigger.of(job).at(due).idempotencyKey("first due time " + due).request(), "its wait has ended");
    }

    /** It throws with the status 412 if the job exists. */
    void createPaused(Job job, String reason) {
        send(new Request("PUT", "jobs", job.name()).header("If-None-Match", "*").body(job.paused(true).fields()),
                reason);
    }

    /** For a job that is paused already, it replaces the reason and the time of the pause. */
    void pause(String job, String reason) {
        send(new Request("POST", "jobs", job, "pause"), reason);
    }

    /** As after an outage, the cluster records the oldest due times as missed if the job cannot hold them all. */
    void resume(String job, Instant from) {
        JsonObject body = new JsonObject();
        body.addProperty("from", from.toString());
        body.addProperty("force", true);
        send(new Request("POST", "jobs", job, "resume").body(body), PauseReason.SERVED_AGAIN);
    }

    private void send(Request request, String actor) {
        connection.send(request.header("Quorate-Actor", Request.encode(actor)), Channel.TIMEOUT, answer -> answer);
    }

    private List<JsonObject> all(Request request) {
        List<JsonObject> items = new ArrayList<>();
        String cursor = null;
        do {
            cursor = connection.send(request.query("limit", "1000").query("cursor", cursor), Channel.TIMEOUT, page -> {
                items.addAll(Json.list(page, "items", JsonElement::getAsJsonObject));
                return Json.text(page, "next");
            });
        } while (cursor != null);
        return items;
    }
}
