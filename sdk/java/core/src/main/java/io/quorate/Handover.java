package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Passes work from a job to its successor under another name, so that the two never run side by side.
 *
 * <p>Any new job may be such a successor, so it is created paused if it has {@link Predecessors}. It waits for as long
 * as any worker serves them. They are then paused, and it is resumed after the last due time of one that had its
 * schedule, or else as {@link CatchUp} decides. A rollback takes the same steps the other way. Every step can be
 * repeated, so any number of workers may take them, and one may finish what another began.
 */
final class Handover {
    private final GroupJobs cluster;
    private final UnservedJobs unserved;
    private final Profile profile;
    private final Predecessors predecessors;
    /** The names of the jobs that each has followed. In a rollback, one may have another schedule by the end. */
    private final Map<String, Set<String>> followed = new HashMap<>();
    /** It saves reading them at every check of a wait. A pause or a resume gives a job a new revision. */
    private final Map<String, PauseHistory> histories = new HashMap<>();

    Handover(GroupJobs cluster, UnservedJobs unserved, Profile profile, Predecessors predecessors) {
        this.cluster = cluster;
        this.unserved = unserved;
        this.profile = profile;
        this.predecessors = predecessors;
    }

    /** Forgets every wait but those of these jobs, since another worker or an operator may have ended one. */
    void keepWaits(Collection<String> jobs) {
        followed.keySet().retainAll(jobs);
        if (jobs.isEmpty()) {
            histories.clear();
        }
    }

    /** Resumes a job from that time at the earliest. If it has to wait, this says for what, so ask again. */
    Optional<String> takeOver(Job job, List<Job> stored, Instant earliest) {
        List<Job> sameSchedule = exceptOtherWork(predecessors.of(job, stored), job);
        follow(job, sameSchedule);
        List<Job> others = exceptOtherWork(predecessors.rescheduled(job, stored), job);
        List<Job> rivals = Stream.concat(sameSchedule.stream(), others.stream())
                .filter(other -> !other.isPaused() || resumesFirst(other, job)).collect(Collectors.toList());
        List<JsonObject> workers = rivals.isEmpty() && others.isEmpty() ? Collections.emptyList() : cluster.workers();
        List<String> inUse = rivals.stream().filter(other -> isInUse(other.fields(), workers)).map(Job::name)
                .collect(Collectors.toList());
        if (!inUse.isEmpty()) {
            if (!PauseReason.isWaiting(job.fields())) {
                cluster.pause(job.name(), PauseReason.waitingFor(inUse));
            }
            return Optional.of(inUse + ", which may do the same work, until no instance runs that");
        }
        rivals.stream().filter(other -> !other.isPaused()).forEach(other -> pausePredecessor(other, job));
        // What a deleted job has run is unknown, so catching up could repeat it.
        resumeAfterPredecessors(job.name(), followsDeletedJob(job, stored) ? Instant.now()
                : resumeFrom(job, sameSchedule, others, workers, earliest));
        return Optional.empty();
    }

    /** A job that has run beside another does not wait for it again, as after its instances were down. */
    private List<Job> exceptOtherWork(List<Job> candidates, Job job) {
        return candidates.stream().filter(other -> !predecessors.isUndeclared(other) || !ranSideBySide(other, job))
                .collect(Collectors.toList());
    }

    private boolean ranSideBySide(Job other, Job job) {
        // Workers run two schedules of the same work side by side, and one may still get the other's later.
        boolean orByWorker = !predecessors.sameWork(other, job);
        return history(job).ranBeside(history(other), orByWorker)
                || history(other).ranBeside(history(job), orByWorker);
    }

    private PauseHistory history(Job job) {
        return histories.compute(job.name(), (name, known) -> known != null && known.job.revision() == job.revision()
                ? known : new PauseHistory(job, cluster.recentChanges(name)));
    }

    /** With three versions up, two paused jobs could take over at the same moment. The older job goes first. */
    private static boolean resumesFirst(Job other, Job job) {
        return (PauseReason.isWaiting(other.fields()) || PauseReason.has(other.fields(), PauseReason.UNSERVED))
                && Comparator.comparing((Job each) -> status(each, "created_at")).thenComparing(Job::name)
                        .compare(other, job) < 0;
    }

    /** A job goes on where one with its schedule stopped. It catches up only if it has waited for others alone. */
    private Instant resumeFrom(Job job, List<Job> sameSchedule, List<Job> others, List<JsonObject> workers,
            Instant earliest) {
        Instant since = heldSince(job, workers);
        Predicate<Job> ranMeanwhile = other -> !other.isPaused() || status(other, "paused_at").isAfter(since);
        List<Job> waitedFor = others.stream().filter(ranMeanwhile).collect(Collectors.toList());
        List<Job> continued = sameSchedule.stream().filter(ranMeanwhile).collect(Collectors.toList());
        if (continued.isEmpty()) {
            return waitedFor.isEmpty() ? earliest : new CatchUp(cluster).resumeFrom(job, since, waitedFor);
        }
        for (Job other : continued) {
            Predecessors.lastHandled(cluster.recentRuns(other.name()))
                    .filter(last -> last.isAfter(since) && !predecessors.sameWork(other, job))
                    .ifPresent(last -> CatchUp.warnOfLeftOut(job, Collections.singletonList(other), since, last));
        }
        return earliest;
    }

    /**
     * Since when a paused job would have run but for its wait. The cluster knows that, and this worker may not: it is
     * often the last of a deploy that ends the wait.
     */
    private Instant heldSince(Job job, List<JsonObject> workers) {
        Instant paused = status(job, "paused_at");
        if (PauseReason.isWaiting(job.fields())) {
            return paused;
        }
        Instant served = workers.stream().filter(worker -> unserved.serves(worker, job.fields()))
                .map(worker -> Json.instant(worker.get("since"))).min(Comparator.naturalOrder())
                .orElseGet(Instant::now);
        return served.isAfter(paused) ? served : paused;
    }

    private static Instant status(Job job, String field) {
        return Json.optional(job.fields().getAsJsonObject("status"), field, Json::instant, Instant.EPOCH);
    }

    private boolean followsDeletedJob(Job job, List<Job> stored) {
        return !stored.stream().map(Job::name).collect(Collectors.toSet())
                .containsAll(followed.getOrDefault(job.name(), Collections.emptySet()));
    }

    private boolean isInUse(JsonObject job, List<JsonObject> workers) {
        // A worker that drains takes no more runs, but its last one must not overlap the successor's first.
        boolean running = Json.optional(job.getAsJsonObject("status"), "running", JsonElement::getAsLong, 0L) > 0;
        return workers.stream().anyMatch(
                worker -> unserved.serves(worker, job) && (running || "up".equals(Json.text(worker, "state"))));
    }

    /** Keeps the worker's first declaration from starting a new job beside its predecessor. */
    void createIfPreceded(Job job, List<Job> stored) {
        List<Job> rivals = Stream.concat(predecessors.of(job, stored).stream(),
                predecessors.rescheduled(job, stored).stream()).filter(predecessors::isUndeclared)
                .filter(other -> !other.isPaused() || PauseReason.isWaiting(other.fields()))
                .collect(Collectors.toList());
        // A job that is declared paused must not be resumed at the end of a wait.
        if (job.isPaused() || rivals.isEmpty()) {
            return;
        }
        Job first = rivals.stream().filter(other -> !other.isPaused() && Predecessors.sameSchedule(other, job))
                .findFirst().map(other -> inRhythmWith(other, job))
                .orElseGet(() -> InitialDelays.asCreated(job, profile));
        try {
            cluster.createPaused(first,
                    PauseReason.waitingFor(rivals.stream().map(Job::name).collect(Collectors.toList())));
        } catch (QuorateException e) {
            if (e.isTransient()) {
                throw e;
            }
            Log.fine("Another worker has created the job, or its declaration will be refused too", e);
        }
    }

    /** An interval keeps its rhythm through its start. */
    private static Job inRhythmWith(Job predecessor, Job job) {
        Instant start = job.fields().has("delay") ? predecessor.nextAt()
                : Json.optional(predecessor.fields(), "start", Json::instant, null);
        return start == null ? job : job.start(start);
    }

    /** Has the job resume no earlier than after the last due time that these have handled. */
    void follow(Job job, List<Job> others) {
        others.forEach(other -> followed.computeIfAbsent(job.name(), name -> new HashSet<>()).add(other.name()));
    }

    private void pausePredecessor(Job predecessor, Job job) {
        cluster.pause(predecessor.name(), PauseReason.UNSERVED);
        Log.info("Job " + predecessor.name() + " is paused, since " + job.name() + " may take its place");
    }

    /** A pause skips the runs that have not started, so what a paused job has handled no longer changes. */
    void resumeAfterPredecessors(String job, Instant earliest) {
        List<JsonObject> runs = new ArrayList<>();
        followed.getOrDefault(job, Collections.emptySet()).forEach(other -> runs.addAll(cluster.recentRuns(other)));
        Instant next = Predecessors.lastHandled(runs).map(time -> time.plusMillis(1)).orElse(earliest);
        cluster.resume(job, next.isAfter(earliest) ? next : earliest);
        Log.info("Job " + job + " is resumed, since this instance has its code");
    }
}
