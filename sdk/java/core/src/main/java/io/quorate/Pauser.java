package io.quorate;

import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;

/**
 * Looks at the group's jobs and workers from time to time, and does what {@link UnservedJobs} decides. It shares its
 * state and its connection with the {@link Declarer}'s thread, under its lock.
 */
final class Pauser {
    private static final long SHORTEST_PERIOD = 1000;
    private static final long LONGEST_PERIOD = 30_000;
    private static final long DECLARATION_POLL = 50;
    private static final long WARNING_PERIOD = 600_000;

    private final Connection connection;
    private final Profile profile;
    private final SharedSession shared;
    private final StatusTracker status;
    private final UnservedJobs unserved;
    private final GroupJobs cluster;
    private final List<Job> ownJobs;
    private final Handover handover;
    private final Displacement displacement;
    /** For each job that waits, when the log last said so. */
    private final Map<String, Long> warnedAt = new HashMap<>();
    private volatile boolean declared;
    private Session last;
    private long due;
    private boolean hasChecked;

    Pauser(Nodes nodes, Profile profile, SharedSession shared, StatusTracker status, UnservedJobs unserved,
            List<Job> jobs) {
        this.connection = new Connection(nodes);
        this.profile = profile;
        this.shared = shared;
        this.status = status;
        this.unserved = unserved;
        this.cluster = new GroupJobs(connection, unserved);
        this.ownJobs = jobs.stream().filter(job -> unserved.covers(job.fields())).collect(Collectors.toList());
        Predecessors predecessors = new Predecessors(jobs, unserved.mayBeRenamed, unserved.sameCode);
        this.handover = new Handover(cluster, unserved, profile, predecessors);
        this.displacement = new Displacement(cluster, predecessors, handover);
    }

    void start() {
        Threads.repeat("quorate-pause", shared::isDone, this::step, connection::close);
    }

    synchronized void beforeDeclaration() {
        if (!declared) {
            unlessRefused("look for jobs that were renamed", this::holdBackSuccessors);
        }
    }

    private void holdBackSuccessors() {
        List<Job> stored = cluster.list();
        for (Job job : ownJobs) {
            Job present = stored.stream().filter(other -> other.name().equals(job.name())).findAny().orElse(null);
            if (present == null) {
                handover.createIfPreceded(job, stored);
            } else {
                displacement.beforeDeclaration(job, present, stored);
            }
        }
    }

    /** It gets the names of the jobs that the declaration has changed. */
    synchronized void afterDeclaration(List<String> updated) {
        if (declared) {
            displacement.rolledBack(updated);
        }
        unlessRefused("resume the jobs that were renamed", displacement::afterDeclaration);
        declared = true;
    }

    /** A refusal must not hold up the declaration, or the check of other jobs. An outage ends both for now. */
    private static void unlessRefused(String purpose, Runnable calls) {
        try {
            calls.run();
        } catch (QuorateException e) {
            if (e.isTransient()) {
                throw e;
            }
            Log.warning("Cannot " + purpose + ": " + e.getMessage());
        }
    }

    private void step() {
        Session session = shared.nextToDeclare(last, due);
        if (session == null) {
            return;
        }
        if (!declared) {
            Threads.pause(DECLARATION_POLL);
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

    private synchronized void check() {
        List<Job> stored = cluster.list();
        resumeServed(stored);
        List<JsonObject> jobs = stored.stream().map(Job::fields)
                .filter(job -> UnservedJobs.dependsOnOthers(job, profile.handlers.keySet()))
                .collect(Collectors.toList());
        List<JsonObject> workers = jobs.isEmpty() ? Collections.emptyList() : cluster.workers();
        for (String job : unserved.toPause(jobs, workers, Threads.now(), Instant.now())) {
            unlessRefused("pause job " + job, () -> {
                cluster.pause(job, PauseReason.UNSERVED);
                Log.warning("Job " + job + " is paused, since no instance has its code. If that is gone for good,"
                        + " remove it with `quorate delete`");
            });
        }
    }

    private void resumeServed(List<Job> stored) {
        Set<String> served = profile.served(Threads.now());
        Map<String, String> waits = new TreeMap<>();
        for (Job job : stored) {
            if (UnservedJobs.isToResume(job.fields(), served)) {
                long servedFor = profile.servedFor(UnservedJobs.handler(job.fields(), "name"), Threads.now());
                // It stays a wait if the call is refused.
                waits.put(job.name(), "Job " + job.name() + " cannot be resumed");
                unlessRefused("resume job " + job.name(), () -> {
                    Optional<String> awaited =
                            resume(job, stored, UnservedJobs.resumeFrom(servedFor, Instant.now()));
                    waits.compute(job.name(), (name, refused) -> awaited.map(what -> waiting(name, what)).orElse(null));
                });
            } else if (!hasChecked && UnservedJobs.staysPaused(job.fields(), profile.handlers.keySet())) {
                Log.warning("Job " + job.name() + " is paused, and does not run until `quorate resume`");
            }
        }
        hasChecked = true;
        handover.keepWaits(waits.keySet());
        warnedAt.keySet().retainAll(waits.keySet());
        status.waiting(unserved.mark, new ArrayList<>(waits.values()));
    }

    /** If the job has to wait, this says for what. */
    private Optional<String> resume(Job job, List<Job> stored, Instant earliest) {
        Optional<String> awaited = displacement.awaited(job, stored);
        return awaited.isPresent() ? awaited : handover.takeOver(job, stored, earliest);
    }

    /** Looks again soon, and repeats its warning for as long as the wait lasts. It gives the warning's text. */
    private String waiting(String job, String awaited) {
        String message = "Job " + job + " waits for " + awaited + ". If it is other work, start it now with"
                + " `quorate resume " + job + "`";
        long now = Threads.now();
        due = Math.min(due, now + SHORTEST_PERIOD);
        if (!warnedAt.containsKey(job) || now - warnedAt.get(job) >= WARNING_PERIOD) {
            warnedAt.put(job, now);
            Log.warning(message);
        }
        return message;
    }
}
