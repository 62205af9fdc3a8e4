package io.quorate;

import com.google.gson.JsonObject;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.Map;

/**
 * Gives a {@code start} to the jobs that have an initial delay. The first worker to create such a job chooses it, and
 * every later one copies it. If each declared its own, every restart would count as a new version of the job.
 */
final class InitialDelays {
    /** A new job never fires the past, so its start must still be ahead when the cluster has stored it. */
    private static final long LEAD = 2000;

    private final Connection connection;
    private final Profile profile;
    private final Map<String, Job> settled = new HashMap<>();

    InitialDelays(Connection connection, Profile profile) {
        this.connection = connection;
        this.profile = profile;
    }

    /** The job as it is to be declared. The first call for a job may create it. */
    Job apply(Job job) {
        if (!profile.servedFrom.containsKey(job.name())) {
            return job;
        }
        return settled.computeIfAbsent(job.name(), name -> {
            Instant start = Json.optional(readOrCreate(job), "start", Json::instant, null);
            // A start that an earlier version put far ahead must not hold cron back.
            return start == null || !hasInterval(job) && start.isAfter(firstDue(job, profile)) ? job
                    : job.start(start);
        });
    }

    /** Cron needs no start. It still copies one, since an earlier version of the job may have had an interval. */
    static Job asCreated(Job job, Profile profile) {
        return hasInterval(job) && profile.servedFrom.containsKey(job.name()) ? job.start(firstDue(job, profile)) : job;
    }

    private JsonObject readOrCreate(Job job) {
        try {
            return read(job);
        } catch (QuorateException e) {
            if (e.status() != 404) {
                throw e;
            }
        }
        if (!hasInterval(job)) {
            // Its declaration creates it, in one step with the change to any job whose schedule it takes over.
            return job.fields();
        }
        Job first = asCreated(job, profile);
        try {
            JsonObject created = send(
                    new Request("PUT", "jobs", job.name()).header("If-None-Match", "*").body(first.fields()));
            Log.info("Job " + job.name() + " is created");
            return created;
        } catch (QuorateException e) {
            if (e.status() != 412) {
                throw e;
            }
            return read(job);
        }
    }

    private static boolean hasInterval(Job job) {
        return job.fields().has("every") || job.fields().has("delay");
    }

    private static Instant firstDue(Job job, Profile profile) {
        long wait = Math.max(LEAD, profile.servedFrom.get(job.name()) - Threads.now());
        return Instant.now().plusMillis(wait).truncatedTo(ChronoUnit.SECONDS).plusSeconds(1);
    }

    private JsonObject read(Job job) {
        return send(new Request("GET", "jobs", job.name()));
    }

    private JsonObject send(Request request) {
        return connection.send(request, Channel.TIMEOUT, answer -> answer);
    }
}
