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
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Passes work from a job to its successor under another name, so that the two never run side by side.
 *
 * <p>Any new job may be such a successor, so it is created paused if it has {@link Predecessors}. Once no worker serves
 * them, they are paused. It is then resumed after the last due time of one that had its schedule, or else as
 * {@link CatchUp} decides. A rollback takes the same steps the other way. Every step can be repeated, so any number of
 * workers may take them, and one may finish what another began.
 *
 * <p>A job may also take over the schedule of another that has the same description, and so the same code. Old workers
 * can run that code under either name, so that happens at once.
 */
final class Handover {
    /**
     * The longest wait, in units of the wait before an unserved job is paused. Workers that stay this long are not
     * being replaced, so their job is taken for other work.
     */
    private static final long LONGEST_WAIT = 30;

    private final GroupJobs cluster;
    private final UnservedJobs unserved;
    private final Profile profile;
    private final List<Job> declared;
    private final Predecessors predecessors;
    /** For each job that this worker waits to resume, since when. */
    private final Map<String, Long> waitingSince = new HashMap<>();
    /** The names of the jobs that each has followed. In a rollback, one may have another schedule by the end. */
    private final Map<String, Set<String>> followed = new HashMap<>();
    /** The jobs that are paused only while their declaration changes their schedule, and since when. */
    private final Map<String, Instant> rescheduled = new HashMap<>();

    Handover(GroupJobs cluster, UnservedJobs unserved, Profile profile, List<Job> jobs) {
        this.cluster = cluster;
        this.unserved = unserved;
        this.profile = profile;
        this.declared = jobs.stream().filter(job -> unserved.covers(job.fields())).collect(Collectors.toList());
        this.predecessors = new Predecessors(jobs, unserved.mayBeRenamed);
    }

    /** Keeps the worker's first declaration from starting a job beside its predecessor. */
    void beforeDeclaration() {
        List<Job> stored = cluster.list();
        for (Job job : declared) {
            List<Job> active = predecessors.of(job, stored);
            active.removeIf(other -> other.isPaused() || !predecessors.isUndeclared(other));
            Job present = stored.stream().filter(other -> other.name().equals(job.name())).findAny().orElse(null);
            if (present == null) {
                createIfPreceded(job, active, predecessors.rescheduled(job, stored));
            } else if (!present.isPaused() && !Predecessors.sameSchedule(present, job)) {
                active.removeIf(other -> !job.description().equals(other.description()));
                pauseForNewSchedule(job, active);
            }
        }
    }

    void afterDeclaration() {
        List<Job> stored = rescheduled.isEmpty() ? Collections.emptyList() : cluster.list();
        for (Job job : stored) {
            if (!rescheduled.containsKey(job.name())) {
                continue;
            }
            Instant from = UnservedJobs.resumeFrom(0, rescheduled.get(job.name()));
            if (predecessors.hasDeclaredSchedule(job)) {
                resumeAfterPredecessors(job.name(), from);
            } else {
                // The declaration was superseded or refused, so each job goes on as it was.
                stored.stream().map(Job::name).filter(followed.get(job.name())::contains)
                        .forEach(other -> cluster.resume(other, from));
                cluster.resume(job.name(), from);
                Log.info("Job " + job.name() + " keeps its schedule, and is resumed with " + followed.get(job.name()));
            }
            rescheduled.remove(job.name());
        }
    }

    /** The jobs to pause again. An old worker may have resumed one before the declaration that replaced it. */
    List<Job> duplicates(List<Job> stored) {
        return predecessors.duplicates(stored);
    }

    /** Resumes a job from that time at the earliest. False means that it has to wait, so ask again. */
    boolean resume(Job job, List<Job> stored, Instant earliest) {
        List<Job> sameSchedule = predecessors.of(job, stored);
        follow(job, sameSchedule);
        List<Job> others = predecessors.rescheduled(job, stored);
        List<Job> active = Stream.concat(sameSchedule.stream(), others.stream()).filter(other -> !other.isPaused())
                .collect(Collectors.toList());
        List<JsonObject> workers = active.isEmpty() && others.isEmpty() ? Collections.emptyList() : cluster.workers();
        List<String> inUse = active.stream().filter(other -> isInUse(other.fields(), workers)).map(Job::name)
                .collect(Collectors.toList());
        if (inUse.isEmpty()) {
            active.forEach(other -> pausePredecessor(other, job));
            // What a deleted job has run is unknown, so catching up could repeat it.
            resumeAfterPredecessors(job.name(), followsDeletedJob(job, stored) ? Instant.now()
                    : resumeFrom(job, sameSchedule, others, workers, earliest));
            return true;
        }
        if (sameSchedule.stream().anyMatch(other -> !other.isPaused() && Predecessors.sameCode(other, job))) {
            // That is never other work, so this wait has no limit.
            return false;
        }
        long longest = LONGEST_WAIT * unserved.patience;
        if (waitingSince.putIfAbsent(job.name(), Threads.now()) == null) {
            Log.warning("Job " + job.name() + " waits for " + inUse + ", which may be the same work under another"
                    + " name. It starts once no instance runs that, or in " + longest / 1000 + " s. If it is other"
                    + " work, start it now with `quorate resume " + job.name() + "`");
        }
        if (Threads.now() - waitingSince.get(job.name()) < longest) {
            return false;
        }
        Log.warning("Job " + job.name() + " waits no longer, and now runs beside " + inUse);
        resumeAfterPredecessors(job.name(), resumeFrom(job, sameSchedule, others, workers, Instant.now()));
        return true;
    }

    /** Forgets every wait but those of these jobs, since another worker or an operator may have ended one. */
    void keepWaits(Collection<String> jobs) {
        waitingSince.keySet().retainAll(jobs);
        followed.keySet().retainAll(jobs);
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
                    .filter(last -> last.isAfter(since) && !Predecessors.sameCode(other, job))
                    .ifPresent(last -> CatchUp.warnOfLeftOut(job, Collections.singletonList(other), since, last));
        }
        return earliest;
    }

    /**
     * Since when a paused job would have run but for its wait. The cluster knows that, and this worker may not: it is
     * often the last of a deploy that ends the wait.
     */
    private Instant heldSince(Job job, List<JsonObject> workers) {
        Instant now = Instant.now();
        Instant paused = status(job, "paused_at");
        boolean isNew = paused.equals(status(job, "created_at"));
        if (isNew && paused.isAfter(now.minusMillis((LONGEST_WAIT + 1) * unserved.patience))) {
            return paused;
        }
        Instant served = workers.stream().filter(worker -> unserved.serves(worker, job.fields()))
                .map(worker -> Json.instant(worker.get("since"))).min(Comparator.naturalOrder()).orElse(now);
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

    private void createIfPreceded(Job job, List<Job> sameSchedule, List<Job> others) {
        // A job that is declared paused must not be resumed at the end of a wait.
        if (job.isPaused()) {
            return;
        }
        if (!sameSchedule.isEmpty()) {
            // An interval keeps its rhythm through its start.
            Instant start = job.fields().has("delay") ? sameSchedule.get(0).nextAt()
                    : Json.optional(sameSchedule.get(0).fields(), "start", Json::instant, null);
            createPaused(start == null ? job : job.start(start));
        } else if (others.stream().anyMatch(other -> !other.isPaused())) {
            createPaused(InitialDelays.asCreated(job, profile));
        }
    }

    private void createPaused(Job job) {
        try {
            cluster.createPaused(job);
        } catch (QuorateException e) {
            if (e.isTransient()) {
                throw e;
            }
            Log.fine("Another worker has created the job, or its declaration will be refused too", e);
        }
    }

    private void pauseForNewSchedule(Job job, List<Job> active) {
        if (!active.isEmpty()) {
            follow(job, active);
            rescheduled.putIfAbsent(job.name(), Instant.now());
            active.forEach(other -> pausePredecessor(other, job));
            cluster.pause(job.name());
        }
    }

    private void follow(Job job, List<Job> others) {
        others.forEach(other -> followed.computeIfAbsent(job.name(), name -> new HashSet<>()).add(other.name()));
    }

    private void pausePredecessor(Job predecessor, Job job) {
        cluster.pause(predecessor.name());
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
