package io.quorate;

import com.google.gson.JsonObject;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.ZoneId;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Declares the application's jobs once each incarnation has connected, and again and again until it drains. */
final class Declarer {
    private static final long PERIOD = 10_000;
    private static final long RETRY = 1000;

    private final Connection connection;
    private final Profile profile;
    private final SharedSession shared;
    private final StatusTracker status;
    private final InitialDelays initialDelays;
    private final List<Job> jobs;
    private final List<Pauser> pausers;
    private Session last;
    private long due;
    private boolean zoneChecked;
    private Set<String> effects = Collections.emptySet();
    private List<String> refusals = Collections.emptyList();

    Declarer(Nodes nodes, Profile profile, SharedSession shared, StatusTracker status, List<Job> jobs,
            List<Pauser> pausers) {
        this.connection = new Connection(nodes);
        this.profile = profile;
        this.shared = shared;
        this.status = status;
        this.initialDelays = new InitialDelays(connection, profile);
        this.jobs = new ArrayList<>(jobs);
        this.pausers = pausers;
    }

    void start() {
        Threads.repeat("quorate-declare", shared::isDone, this::step, connection::close);
    }

    private void step() {
        Session session = shared.nextToDeclare(last, due);
        if (session == null) {
            return;
        }
        if (session != last) {
            Log.info("Worker " + profile.name + " has joined group " + profile.group);
        }
        last = session;
        due = Threads.now() + PERIOD;
        try {
            pausers.forEach(Pauser::beforeDeclaration);
            Set<String> answers = new LinkedHashSet<>();
            List<String> refused = Refusals.isolate(jobs, batch -> answers.addAll(declare(session, batch)));
            List<String> updated = jobs.stream().map(Job::name)
                    .filter(job -> answers.contains(job + " is updated")).collect(Collectors.toList());
            pausers.forEach(pauser -> pauser.afterDeclaration(updated));
            // The cluster refuses every job of a process that has left or was replaced, through no fault of theirs.
            if (shared.read(present -> session.isConnected() && session.isServing())) {
                log(answers, refused);
                checkZone();
                status.declared(refused);
            }
        } catch (QuorateException e) {
            Log.fine("Cannot declare the jobs yet", e);
            due = Threads.now() + RETRY;
        }
    }

    private List<String> declare(Session session, List<Job> batch) {
        JsonObject body = profile.caller(session);
        body.add("jobs", Json.array(batch, job -> initialDelays.apply(job).fields()));
        return connection.send(new Request("POST", "worker", "declare").body(body), Channel.TIMEOUT,
                answer -> Json.list(answer, "jobs", job -> Json.text(job.getAsJsonObject(), "name") + " is "
                        + Json.text(job.getAsJsonObject(), "effect")));
    }

    private void log(Set<String> answers, List<String> refused) {
        answers.stream().filter(effect -> !effect.endsWith(" is unchanged") && !effects.contains(effect))
                .forEach(effect -> Log.info("Job " + effect));
        refused.stream().filter(refusal -> !refusals.contains(refusal))
                .forEach(refusal -> Log.error("The cluster refuses " + refusal, null));
        effects = answers;
        refusals = refused;
    }

    /** Java's schedulers read cron in the JVM's zone, so a job that comes from one could move by hours unnoticed. */
    private void checkZone() {
        List<String> unzoned = jobs.stream().filter(job -> job.fields().has("cron") && !job.fields().has("timezone"))
                .map(Job::name).collect(Collectors.toList());
        if (zoneChecked || unzoned.isEmpty()) {
            return;
        }
        try {
            String zone = connection.send(new Request("GET", "cluster"), Channel.TIMEOUT,
                    cluster -> Json.required(cluster, "timezone").getAsString());
            zoneChecked = true;
            if (!showsSameTime(zone, ZoneId.systemDefault())) {
                Log.warning("The jobs " + unzoned + " name no timezone, so their cron is read in the cluster's zone, "
                        + zone + ", and not in this JVM's, " + ZoneId.systemDefault() + ". Set their timezone");
            }
        } catch (QuorateException e) {
            Log.fine("Cannot read the cluster's zone", e);
        }
    }

    /** One zone has many names, such as UTC and Etc/UTC, so it compares the offsets over the coming year. */
    private static boolean showsSameTime(String name, ZoneId other) {
        try {
            ZoneId zone = ZoneId.of(name);
            return IntStream.range(0, 366).mapToObj(days -> Instant.now().plus(days, ChronoUnit.DAYS))
                    .allMatch(time -> zone.getRules().getOffset(time).equals(other.getRules().getOffset(time)));
        } catch (DateTimeException e) {
            return false;
        }
    }
}
