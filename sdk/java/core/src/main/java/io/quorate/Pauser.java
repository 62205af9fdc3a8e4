package io.quorate;

import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Looks at the group's jobs and workers from time to time, and does what {@link UnservedJobs} decides. Its state and
 * its connection need no lock: the {@link Declarer}'s thread has them until the first declaration, and its own after.
 */
final class Pauser {
    private static final long SHORTEST_PERIOD = 1000;
    private static final long LONGEST_PERIOD = 30_000;
    private static final long DECLARATION_POLL = 50;

    private final Connection connection;
    private final Profile profile;
    private final SharedSession shared;
    private final UnservedJobs unserved;
    private final GroupJobs cluster;
    private final Handover handover;
    private volatile boolean declared;
    private Session last;
    private long due;
    private boolean hasChecked;

    Pauser(Nodes nodes, Profile profile, SharedSession shared, UnservedJobs unserved, List<Job> jobs) {
        this.connection = new Connection(nodes);
        this.profile = profile;
        this.shared = shared;
        this.unserved = unserved;
        this.cluster = new GroupJobs(connection, unserved);
        this.handover = new Handover(cluster, unserved, profile, jobs);
    }

    void start() {
        Threads.repeat("quorate-pause", shared::isDone, this::step, connection::close);
    }

    void beforeDeclaration() {
        if (!declared) {
            unlessRefused("look for jobs that were renamed", handover::beforeDeclaration);
        }
    }

    void afterDeclaration() {
        if (!declared) {
            unlessRefused("resume the jobs that were renamed", handover::afterDeclaration);
            declared = true;
        }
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

    private void check() {
        List<Job> stored = cluster.list();
        resumeServed(stored);
        handover.duplicates(stored).forEach(job -> pause(job.name(), "another job has taken over its schedule"));
        List<JsonObject> jobs = stored.stream().map(Job::fields)
                .filter(job -> UnservedJobs.dependsOnOthers(job, profile.handlers.keySet()))
                .collect(Collectors.toList());
        List<JsonObject> workers = jobs.isEmpty() ? Collections.emptyList() : cluster.workers();
        for (String job : unserved.toPause(jobs, workers, Threads.now(), Instant.now())) {
            pause(job, "no instance has its code. If that is gone for good, remove it with `quorate delete`");
        }
    }

    private void pause(String job, String reason) {
        unlessRefused("pause job " + job, () -> {
            cluster.pause(job);
            Log.warning("Job " + job + " is paused, since " + reason);
        });
    }

    private void resumeServed(List<Job> stored) {
        Set<String> served = profile.served(Threads.now());
        List<String> waiting = new ArrayList<>();
        for (Job job : stored) {
            if (UnservedJobs.isToResume(job.fields(), served)) {
                long servedFor = profile.servedFor(UnservedJobs.handler(job.fields(), "name"), Threads.now());
                waiting.add(job.name());
                unlessRefused("resume job " + job.name(), () -> {
                    if (handover.resume(job, stored, UnservedJobs.resumeFrom(servedFor, Instant.now()))) {
                        waiting.remove(job.name());
                    } else {
                        due = Math.min(due, Threads.now() + SHORTEST_PERIOD);
                    }
                });
            } else if (!hasChecked && UnservedJobs.staysPaused(job.fields(), profile.handlers.keySet())) {
                Log.warning("Job " + job.name() + " is paused, and does not run until `quorate resume`");
            }
        }
        hasChecked = true;
        handover.keepWaits(waiting);
    }
}
