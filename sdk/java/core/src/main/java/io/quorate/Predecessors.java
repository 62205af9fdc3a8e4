package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.DateTimeException;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.BiPredicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * Decides which stored jobs may be a declared job under another name, so that running both would do the same work
 * twice. It has no I/O or clock, and reads the API's JSON.
 */
final class Predecessors {
    private static final Pattern DURATION_PART = Pattern.compile("(\\d+)(ms|[dhms])");
    private static final List<String> UNITS = Arrays.asList("ms", "s", "m", "h", "d");
    private static final long[] UNIT_MILLIS = {1, 1000, 60_000, 3_600_000, 86_400_000};

    private final Map<String, Job> declared;
    private final BiPredicate<Job, Job> mayBeRenamed;
    private final BiPredicate<Job, Job> sameCode;

    Predecessors(List<Job> declared, BiPredicate<Job, Job> mayBeRenamed, BiPredicate<Job, Job> sameCode) {
        this.declared = declared.stream().collect(Collectors.toMap(Job::name, job -> job));
        this.mayBeRenamed = mayBeRenamed;
        this.sameCode = sameCode;
    }

    /** The other jobs that have this one's schedule in the cluster, and do not have it in this version. */
    List<Job> of(Job job, List<Job> stored) {
        return stored.stream().filter(other -> !other.name().equals(job.name()) && sameSchedule(other, job))
                .filter(other -> isUndeclared(other) || !hasDeclaredSchedule(other) && sameWork(other, job))
                .filter(other -> mayBeRenamed.test(other, job)).collect(Collectors.toList());
    }

    /** The jobs that this version does not have, and that may be this one with another name and another schedule. */
    List<Job> rescheduled(Job job, List<Job> stored) {
        return stored.stream().filter(other -> isUndeclared(other) && !sameSchedule(other, job))
                .filter(other -> mayBeRenamed.test(other, job)).collect(Collectors.toList());
    }

    /** The active jobs that this version does not have, and that call the same code as this one. */
    List<Job> removedSiblings(Job job, List<Job> stored) {
        return stored.stream().filter(other -> isUndeclared(other) && !other.isPaused() && sameCode.test(other, job))
                .collect(Collectors.toList());
    }

    /** Whether the cluster has taken this version's schedule for a stored job. */
    boolean hasDeclaredSchedule(Job job) {
        return !isUndeclared(job) && sameSchedule(job, declared.get(job.name()));
    }

    /** Whether two stored jobs call the same code with the same parameters, so that only their schedules differ. */
    boolean sameWork(Job one, Job other) {
        return sameCode.test(one, other) && Objects.equals(one.fields().get("shards"), other.fields().get("shards"))
                && Objects.equals(UnservedJobs.handler(one.fields(), "param"),
                        UnservedJobs.handler(other.fields(), "param"));
    }

    boolean isUndeclared(Job job) {
        return !declared.containsKey(job.name());
    }

    static boolean sameSchedule(Job one, Job other) {
        return schedule(one.fields()).equals(schedule(other.fields()));
    }

    static Optional<Instant> lastHandled(List<JsonObject> runs) {
        return handled(runs).stream().findFirst();
    }

    /**
     * Whether a job's newest run may have done the work of another's due time, which comes once in {@code gap}. Running
     * both would then do rare work twice. If the job runs far more often, one run more does no harm.
     */
    static boolean standsIn(List<JsonObject> runs, Instant due, Duration gap) {
        List<Instant> times = handled(runs);
        return !times.isEmpty() && !times.get(0).isBefore(due)
                && (times.size() == 1 || Duration.between(times.get(1), times.get(0)).compareTo(gap.dividedBy(2)) > 0);
    }

    /** Newest first, the due times that have run, or were skipped by the handler or for a run that was still going. */
    private static List<Instant> handled(List<JsonObject> runs) {
        return runs.stream().filter(run -> "schedule".equals(Json.text(run, "cause")))
                .filter(run -> Arrays.asList("overlap", "declined").contains(Json.text(run, "reason"))
                        || !Arrays.asList("pending", "skipped").contains(Json.text(run, "state")))
                .map(run -> Json.optional(run, "through", Json::instant, Json.instant(run.get("scheduled_at"))))
                .sorted(Comparator.reverseOrder()).collect(Collectors.toList());
    }

    /** The cluster gives zones and durations back in its own spelling. */
    private static List<Object> schedule(JsonObject job) {
        if (job.has("cron")) {
            return Arrays.asList(Json.text(job, "cron").trim().replaceAll("\\s+", " ").toUpperCase(Locale.ROOT),
                    Json.optional(job, "timezone", Predecessors::zone, null));
        }
        return Arrays.asList(Json.optional(job, "every", Predecessors::duration, null),
                Json.optional(job, "delay", Predecessors::duration, null));
    }

    private static Object zone(JsonElement name) {
        try {
            return ZoneId.of(name.getAsString()).normalized();
        } catch (DateTimeException e) {
            return name;
        }
    }

    static Duration duration(JsonElement text) {
        long millis = 0;
        Matcher part = DURATION_PART.matcher(text.getAsString());
        while (part.find()) {
            millis += Long.parseLong(part.group(1)) * UNIT_MILLIS[UNITS.indexOf(part.group(2))];
        }
        return Duration.ofMillis(millis);
    }
}
