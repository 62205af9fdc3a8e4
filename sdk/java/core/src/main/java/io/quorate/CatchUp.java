package io.quorate;

import com.google.gson.JsonObject;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Decides what becomes of the due times that passed while a job waited for old jobs with other schedules.
 *
 * <p>Nothing tells whether it is one of them renamed, whose work has been done meanwhile, or new work that has not. So
 * its newest due time runs late, as after an outage, unless an old job's run {@linkplain Predecessors#standsIn stands
 * in} for it. The log names every time that does not run.
 */
final class CatchUp {
    /** The gap of a schedule that has no further time. */
    private static final Duration NEVER_AGAIN = Duration.ofDays(36_500);
    private static final long TIME_TO_RESUME = 1000;

    private final GroupJobs cluster;

    CatchUp(GroupJobs cluster) {
        this.cluster = cluster;
    }

    /** The instant to resume the job from. Its due times up to {@code since} are not owed. */
    Instant resumeFrom(Job job, Instant since, List<Job> old) {
        if (job.fields().has("delay")) {
            awaitImminentStart(job);
        }
        Instant now = Instant.now();
        List<Instant> times = dueTimes(job, since, now);
        int passed = DueTimes.passed(times, now);
        if (passed == 0) {
            return now;
        }
        Instant newest = times.get(passed - 1);
        Duration gap = passed < times.size() ? Duration.between(newest, times.get(passed)) : NEVER_AGAIN;
        List<String> standIns = old.stream().map(Job::name)
                .filter(other -> Predecessors.standsIn(cluster.recentRuns(other), newest, gap))
                .collect(Collectors.toList());
        int leftOut = standIns.isEmpty() ? passed - 1 : passed;
        if (leftOut > 0) {
            warnOfLeftOut(job, old, times.get(0), times.get(leftOut - 1));
        }
        if (!standIns.isEmpty()) {
            return now;
        }
        if (job.fields().has("delay")) {
            // A resume counts the delay anew, from whatever time it is given.
            cluster.trigger(job.name(), newest);
        }
        return newest;
    }

    static void warnOfLeftOut(Job job, List<Job> old, Instant first, Instant last) {
        Log.warning("While job " + job.name() + " waited, " + old.stream().map(Job::name).collect(Collectors.toList())
                + " ran in its place. After a rename, all is well. If it is new work instead, run its due times with"
                + " `quorate backfill " + job.name() + " --from " + first + " --through " + last + "`");
    }

    /** The cluster would drop a start that passed while the resume was on its way. */
    private static void awaitImminentStart(Job job) {
        Instant start = Json.optional(job.fields(), "start", Json::instant, Instant.EPOCH);
        long wait = Duration.between(Instant.now(), start).toMillis();
        if (wait >= 0 && wait < TIME_TO_RESUME) {
            Threads.pause(wait + 1);
        }
    }

    /** A job with a delay has no times of its own but its start, and the end of one delay after now. */
    private List<Instant> dueTimes(Job job, Instant since, Instant now) {
        JsonObject fields = job.fields();
        if (!fields.has("delay")) {
            return DueTimes.ends(after -> cluster.dueTimes(job.name(), after, DueTimes.PAGE), since, now);
        }
        Instant start = Json.optional(fields, "start", Json::instant, since);
        Instant next = now.plus(Predecessors.duration(fields.get("delay")));
        return start.isAfter(since) ? Arrays.asList(start, next) : Arrays.asList(next);
    }
}
