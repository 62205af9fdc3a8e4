package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;

/** Looks at the group's jobs and workers from time to time, and does what {@link UnservedJobs} decides. */
final class Pauser {
    private static final long SHORTEST_PERIOD = 1000;
    private static final long LONGEST_PERIOD = 30_000;

    private final Connection connection;
    private final Profile profile;
    private final SharedSession shared;
    private final UnservedJobs unserved;
    private Session last;
    private long due;
    private boolean hasChecked;

    Pauser(Nodes nodes, Profile profile, SharedSession shared, UnservedJobs unserved) {
        this.connection = new Connection(nodes);
        this.profile = profile;
        this.shared = shared;
        this.unserved = unserved;
    }

    void start() {
        Threads.repeat("quorate-pause", shared::isDone, this::step, connection::close);
    }

    private void step() {
        Session session = shared.nextToDeclare(last, due);
        if (session == null) {
            return;
        }
        last = session;
        long now = Threads.now();
        long period = Math.max(SHORTEST_PERIOD, Math.min(LONGEST_PERIOD, unserved.patience / 4));
        due = Math.min(now + period, profile.nextServed(now));
        try {
            check();
        } catch (QuorateException e) {
            unserved.reset();
            if (e.isTransient()) {
                due = Threads.now() + SHORTEST_PERIOD;
            } else {
                Log.warning("Cannot look for jobs that no instance serves: " + e.getMessage());
            }
        }
    }

    private void check() {
        List<JsonObject> jobs = list(new Request("GET", "jobs").query("search", unserved.mark));
        jobs.removeIf(job -> !unserved.covers(job));
        Set<String> served = profile.served(Threads.now());
        for (JsonObject job : jobs) {
            if (UnservedJobs.isToResume(job, served)) {
                resume(job);
            } else if (!hasChecked && UnservedJobs.staysPaused(job, profile.handlers.keySet())) {
                Log.warning("Job " + Json.text(job, "name") + " is paused, and does not run until `quorate resume`");
            }
        }
        hasChecked = true;
        jobs.removeIf(job -> !UnservedJobs.dependsOnOthers(job, profile.handlers.keySet()));
        List<JsonObject> workers = jobs.isEmpty() ? Collections.emptyList() : list(new Request("GET", "workers"));
        for (String job : unserved.toPause(jobs, workers, Threads.now(), Instant.now())) {
            post(new Request("POST", "jobs", job, "pause"), UnservedJobs.ACTOR);
            Log.warning("Job " + job + " is paused, since no instance has its code. If that is gone for good, remove"
                    + " it with `quorate delete`");
        }
    }

    private void resume(JsonObject job) {
        String name = Json.text(job, "name");
        long servedFor = profile.servedFor(UnservedJobs.handler(job, "name"), Threads.now());
        JsonObject body = new JsonObject();
        body.addProperty("from", UnservedJobs.resumeFrom(servedFor, Instant.now()).toString());
        post(new Request("POST", "jobs", name, "resume").body(body), "an instance has its code again");
        Log.info("Job " + name + " is resumed, since this instance has its code");
    }

    private void post(Request request, String actor) {
        connection.send(request.header("Quorate-Actor", Request.encode(actor)), Channel.TIMEOUT, answer -> answer);
    }

    private List<JsonObject> list(Request request) {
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
