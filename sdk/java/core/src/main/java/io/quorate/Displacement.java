package io.quorate;

import java.time.Instant;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/**
 * Pauses a removed job when another with the same work gets a new schedule, which may cover the removed one's.
 *
 * <p>Old workers can do that work under either name, so there is nothing to wait for as in a {@link Handover}, and the
 * removed job is displaced at once. It stays paused until the other has its old schedule again.
 */
final class Displacement {
    private final GroupJobs cluster;
    private final Predecessors predecessors;
    private final Handover handover;
    /** The jobs whose schedule a declaration may have changed, and that may have to displace others. */
    private final Set<String> changed = new HashSet<>();
    /** Those of them that are paused only for their declaration, and since when. */
    private final Map<String, Instant> rescheduling = new HashMap<>();

    Displacement(GroupJobs cluster, Predecessors predecessors, Handover handover) {
        this.cluster = cluster;
        this.predecessors = predecessors;
        this.handover = handover;
    }

    /** Keeps the worker's first declaration from starting a new schedule beside the job that it displaces. */
    void beforeDeclaration(Job job, Job present, List<Job> stored) {
        if (Predecessors.sameSchedule(present, job)) {
            return;
        }
        changed.add(job.name());
        // If the declaration is superseded, the resume would count a delay anew.
        if (!present.isPaused() && !present.fields().has("delay")
                && !predecessors.removedSiblings(job, stored).isEmpty()) {
            rescheduling.putIfAbsent(job.name(), Instant.now());
            cluster.pause(job.name(), PauseReason.RESCHEDULING);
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
                handover.resumeAfterPredecessors(job.name(), UnservedJobs.resumeFrom(0, rescheduling.get(job.name())));
                rescheduling.remove(job.name());
            }
        }
        changed.clear();
    }

    /** What a paused job must wait for, if it displaces another or was displaced. */
    Optional<String> awaited(Job job, List<Job> stored) {
        if (PauseReason.has(job.fields(), PauseReason.RESCHEDULING) && !predecessors.hasDeclaredSchedule(job)) {
            return Optional.of("the instance that is changing its schedule");
        }
        for (Job other : stored) {
            if (PauseReason.has(job.fields(), PauseReason.displacedBy(other.name()))) {
                handover.follow(job, Collections.singletonList(other));
                if (!predecessors.isUndeclared(other) && !predecessors.hasDeclaredSchedule(other)) {
                    return Optional.of("a rollback, since a newer version has given its schedule to " + other.name());
                }
            }
        }
        return Optional.empty();
    }

    private void displace(Job removed, Job job) {
        handover.follow(job, Collections.singletonList(removed));
        cluster.pause(removed.name(), PauseReason.displacedBy(job.name()));
        Log.info("Job " + removed.name() + " is paused, since " + job.name() + " does its work on a new schedule");
    }
}
