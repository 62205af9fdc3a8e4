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
 *
 * <p>A job that gets a new schedule may also have taken over that of a removed job with the same work. Old workers can
 * do that work under either name, so the removed job is displaced at once. It stays paused until the other has its old
 * schedule again.
 */
final class Handover {
    private final GroupJobs cluster;
    private final UnservedJobs unserved;
    private final Profile profile;
    private final List<Job> declared;
    private final Predecessors predecessors;
    /** The names of the jobs that each has followed. In a rollback, one may have another schedule by the end. */
    private final Map<String, Set<String>> followed = new HashMap<>();
    /** The jobs whose schedule a declaration may have changed, and that may have to displace others. */
    private final Set<String> changed = new HashSet<>();
    /** Those of them that are paused only for their declaration, and since when. */
    private final Map<String, Instant> rescheduling = new HashMap<>();

    Handover(GroupJobs cluster, UnservedJobs unserved, Profile profile, List<Job> jobs) {
        this.cluster = cluster;
        this.unserved = unserved;
        this.profile = profile;
        this.declared = jobs.stream().filter(job -> unserved.covers(job.fields())).collect(Collectors.toList());
        this.predecessors = new Predecessors(jobs, unserved.mayBeRenamed, unserved.sameCode);
    }

    /** Keeps the worker's first declaration from starting a job beside its predecessor. */
    void beforeDeclaration() {
        List<Job> stored = cluster.list();
        for (Job job : declared) {
            Job present = stored.stream().filter(other -> other.name().equals(job.name())).findAny().orElse(null);
            if (present == null) {
                createIfPreceded(job, stored);
            } else if (!Predecessors.sameSchedule(present, job)) {
                changed.add(job.name());
                // If the declaration is superseded, the resume would count a delay anew.
                if (!present.isPaused() && !present.fields().has("delay")
                        && !predecessors.removedSiblings(job, stored).isEmpty()) {
                    rescheduling.putIfAbsent(job.name(), Instant.now());
                    cluster.pause(job.name(), PauseReason.RESCHEDULING);
                }
            }
        }
    }

    /** A later declaration than the first has changed these jobs, as it does in a rollback. */
    void rolledBack(Collection<String> jobs) {
        changed.addAll(jobs);
    }

    void afterDeclaration() {
        List<Job> stored = changed.isEmpty() ? Collections.emptyList() : cluster.list();
        for (Job job : stored) {
            if (changed.contains(job.name()) && predecessors.hasDeclaredSchedule(job)) {
                predecessors.removedSiblings(job, stored).stream().filter(other -> predecessors.sameWork(other, job))
                        .forEach(other -> displace(other, job));
            }
            if (rescheduling.containsKey(job.name())) {
                resumeAfterPredecessors(job.name(), UnservedJobs.resumeFrom(0, rescheduling.get(job.name())));
                rescheduling.remove(job.name());
            }
        }
        changed.clear();
    }

    /** Resumes a job from that time at the earliest. If it has to wait, this says for what, so ask again. */
    Optional<String> resume(Job job, List<Job> stored, Instant earliest) {
        if (PauseReason.has(job.fields(), PauseReason.RESCHEDULING) && !predecessors.hasDeclaredSchedule(job)) {
            return Optional.of("the instance that is changing its schedule");
        }
        for (Job other : stored) {
            if (PauseReason.has(job.fields(), PauseReason.displacedBy(other.name()))) {
                follow(job, Collections.singletonList(other));
                if (!predecessors.isUndeclared(other) && !predecessors.hasDeclaredSchedule(other)) {
                    return Optional.of("a rollback, since a newer version has given its schedule to " + other.name());
                }
            }
        }
        return takeOver(job, stored, earliest);
    }

    /** Forgets every wait but those of these jobs, since another worker or an operator may have ended one. */
    void keepWaits(Collection<String> jobs) {
        followed.keySet().retainAll(jobs);
    }

    private Optional<String> takeOver(Job job, List<Job> stored, Instant earliest) {
        List<Job> sameSchedule = predecessors.of(job, stored);
        follow(job, sameSchedule);
        List<Job> others = predecessors.rescheduled(job, stored);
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

    private void createIfPreceded(Job job, List<Job> stored) {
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

    private void displace(Job removed, Job job) {
        follow(job, Collections.singletonList(removed));
        cluster.pause(removed.name(), PauseReason.displacedBy(job.name()));
        Log.info("Job " + removed.name() + " is paused, since " + job.name() + " does its work on a new schedule");
    }

    private void follow(Job job, List<Job> others) {
        others.forEach(other -> followed.computeIfAbsent(job.name(), name -> new HashSet<>()).add(other.name()));
    }

    private void pausePredecessor(Job predecessor, Job job) {
        cluster.pause(predecessor.name(), PauseReason.UNSERVED);
        Log.info("Job " + predecessor.name() + " is paused, since " + job.name() + " may take its place");
    }

    /** A pause skips the runs that have not started, so what a paused job has handled no longer changes. */
    private void resumeAfterPredecessors(String job, Instant earliest) {
        List<JsonObject> runs = new ArrayList<>();
        followed.getOrDefault(job, Collections.emptySet()).forEach(other -> runs.addAll(cluster.recentRuns(other)));
        Instant next = Predecessors.lastHandled(runs).map(time -> time.plusMillis(1)).orElse(earliest);
        cluster.resume(job, next.isAfter(earliest) ? next : earliest);
        Log.info("Job " + job + " is resumed, since this instance has its code");
    }
}
