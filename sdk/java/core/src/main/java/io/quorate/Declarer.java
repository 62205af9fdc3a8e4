package io.quorate;

import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/** Declares the application's jobs once each incarnation has connected, and again and again until it drains. */
final class Declarer {
    private static final long PERIOD = 10_000;
    private static final long RETRY = 1000;

    private final Channel channel;
    private final Profile profile;
    private final SharedSession shared;
    private final List<Job> jobs;
    private final CountDownLatch ready = new CountDownLatch(1);
    private Session last;
    private long due;
    private List<String> effects = Collections.emptyList();

    Declarer(Nodes nodes, Profile profile, SharedSession shared, List<Job> jobs) {
        this.channel = new Channel(nodes, "declare");
        this.profile = profile;
        this.shared = shared;
        this.jobs = new ArrayList<>(jobs);
    }

    void start() {
        Threads.repeat("quorate-declare", shared::isDone, this::step, channel::close);
    }

    boolean awaitReady(long millis) throws InterruptedException {
        return ready.await(millis, TimeUnit.MILLISECONDS);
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
            if (!jobs.isEmpty()) {
                declare(session);
            }
            ready.countDown();
        } catch (QuorateException e) {
            if (e.isTransient()) {
                due = Threads.now() + RETRY;
            } else {
                String job = e.index() >= 0 && e.index() < jobs.size() ? jobs.get(e.index()).name() : "a job";
                Log.error("The cluster refuses " + job + ", so no job is declared: " + e.getMessage(), null);
            }
        }
    }

    private void declare(Session session) {
        JsonObject body = profile.caller(session);
        body.add("jobs", Json.array(jobs, Job::fields));
        List<String> now = channel.post(body, Channel.TIMEOUT, answer -> Json.list(answer, "jobs",
                job -> Json.text(job.getAsJsonObject(), "name") + " is " + Json.text(job.getAsJsonObject(), "effect")));
        Set<String> known = new HashSet<>(effects);
        for (String effect : now) {
            if (!effect.endsWith(" is unchanged") && !known.contains(effect)) {
                Log.info("Job " + effect);
            }
        }
        effects = now;
    }
}
