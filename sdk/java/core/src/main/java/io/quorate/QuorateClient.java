package io.quorate;

import com.google.gson.JsonObject;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.function.LongConsumer;

/**
 * Manages jobs, runs and timers. Share one between threads. While the cluster does not answer, a call goes from node
 * to node until its patience runs out; every call is safe to repeat so. Failures are {@link QuorateException}s.
 */
public final class QuorateClient implements AutoCloseable {
    /** A node without a quorum says so within five seconds. */
    private static final long TIMEOUT = 7000;
    /** A try gets a millisecond more for this much of its body, since its timeout covers the sending too. */
    private static final long BYTES_PER_MILLISECOND = 256;
    private static final long RETRY = 100;
    private static final int IDLE_CONNECTIONS = 32;
    private static final int PAGE = 1000;

    private final Nodes nodes;
    private final long patience;
    private final BlockingQueue<Connection> idle = new LinkedBlockingQueue<>(IDLE_CONNECTIONS);

    /** A client with ten seconds of patience. It connects at its first call. */
    public QuorateClient(QuorateCluster cluster) {
        this(cluster, Duration.ofSeconds(10));
    }

    /** A client that goes on trying a call for this long, and until it has tried every node. */
    public QuorateClient(QuorateCluster cluster, Duration patience) {
        this.nodes = new Nodes(cluster);
        this.patience = patience.toMillis();
    }

    /** Creates a job, and refuses a name that is taken, with the code {@code precondition_failed}. */
    public Job createJob(Job job) {
        return call(put(job).header("If-None-Match", "*"), Job::new);
    }

    /** Creates a job, or overwrites the one of that name. Its timers and history stay. */
    public Job putJob(Job job) {
        return call(put(job), Job::new);
    }

    /** As {@link #putJobs(Iterable, LongConsumer)}, with no word of its progress. */
    public Counts putJobs(Iterable<Job> jobs) {
        return putJobs(jobs, written -> {});
    }

    /**
     * Creates or overwrites any number of jobs, parents first, in parts of 2,000 jobs or 1 MiB. Each part is all or
     * none, and the first that fails ends the call, which is safe to repeat. After each part, {@code progress} gets the
     * number that are written so far. A name that is given twice, or a cycle, throws an
     * {@link IllegalArgumentException} before anything is sent.
     */
    public Counts putJobs(Iterable<Job> jobs, LongConsumer progress) {
        List<Job> all = new ArrayList<>();
        jobs.forEach(all::add);
        BulkWrite write = new BulkWrite(BulkWrite.Kind.JOB,
                part -> call(new Request("POST", "jobs").body(part), Counts::new), progress);
        String namespace = Optional.ofNullable(nodes.cluster.namespace).orElse("default");
        ParentsFirst.order(all, namespace).forEach(index -> write.add(index, all.get(index).fields()));
        return write.finish();
    }

    /** The first jobs by name. {@code search} is text in the name or the description, or null for all. */
    public List<Job> jobs(String search, int most) {
        return list(new Request("GET", "jobs").query("search", search), most, Job::new);
    }

    /** The job, which can be changed and put back. */
    public Optional<Job> getJob(String name) {
        return found(new Request("GET", "jobs", name), Job::new);
    }

    /** Deletes a job if it exists. Running attempts finish. For 30 days, {@link #undeleteJob} brings it back. */
    public void deleteJob(String name) {
        found(new Request("DELETE", "jobs", name), answer -> answer);
    }

    /** Brings back the job that was last deleted under this name, paused, with its timers and history. */
    public Job undeleteJob(String name) {
        return call(new Request("POST", "jobs", name, "undelete"), Job::new);
    }

    /** Stops firing a job and its timers. */
    public Job pause(String job) {
        return call(new Request("POST", "jobs", job, "pause"), Job::new);
    }

    /** Fires a paused job again, from now. */
    public Job resume(String job) {
        return call(new Request("POST", "jobs", job, "resume"), Job::new);
    }

    /** Runs a job now, even while it is paused. */
    public Run trigger(String job) {
        return trigger(Trigger.of(job));
    }

    /** Runs a job now, with a payload or null. */
    public Run trigger(String job, String payload) {
        return trigger(Trigger.of(job).payload(payload));
    }

    /** Runs a job now, unless it has been triggered with this key in the last 30 days: then it gives that run. */
    public Run trigger(String job, String payload, String idempotencyKey) {
        return trigger(Trigger.of(job).payload(payload).idempotencyKey(idempotencyKey));
    }

    /** Runs a job, perhaps for a named due time or with its whole round. For a round it gives the first run. */
    public Run trigger(Trigger trigger) {
        return call(trigger.request(), Run::new);
    }

    /** The run. It is absent once it is older than its namespace's {@code keep}, or was given up for room. */
    public Optional<Run> getRun(String id) {
        return found(new Request("GET", "runs", id), Run::new);
    }

    /** What a run's shards gave. It is absent once history no longer holds it. */
    public Optional<Results> getResults(String run) {
        return found(new Request("GET", "runs", run, "results"), Results::new);
    }

    /** The round of the job's latest due time. */
    public Round round(String job) {
        return call(new Request("GET", "jobs", job, "round"), Round::new);
    }

    /** The round of one of the job's due times. */
    public Round round(String job, Instant dueTime) {
        return call(new Request("GET", "jobs", job, "round").query("at", dueTime.toString()), Round::new);
    }

    /** The round that a run belongs to. */
    public Round round(Run run) {
        return call(new Request("GET", "jobs", run.job(), "round").query("run", run.id()), Round::new);
    }

    /** A job's newest runs, newest first. */
    public List<Run> runs(String job, int most) {
        return list(new Request("GET", "jobs", job, "runs"), most, Run::new);
    }

    /** Stops a run's attempts and retries. */
    public Run cancelRun(String id) {
        return call(new Request("POST", "runs", id, "cancel"), Run::new);
    }

    /** Sets a timer or moves it, and gives it as it now stands. */
    public TimerStatus putTimer(String job, Timer timer) {
        return call(new Request("PUT", "jobs", job, "timers", timer.key()).body(timer.fields()), TimerStatus::new);
    }

    /** As {@link #putTimers(String, Iterable, LongConsumer)}, with no word of its progress. */
    public Counts putTimers(String job, Iterable<Timer> timers) {
        return putTimers(job, timers, written -> {});
    }

    /**
     * Sets or moves any number of timers, in order, in parts of 10,000 timers or 8 MiB. Each part is all or none, and
     * the first that fails ends the call, which is safe to repeat. After each part, {@code progress} gets the number
     * that are written so far.
     */
    public Counts putTimers(String job, Iterable<Timer> timers, LongConsumer progress) {
        BulkWrite write = new BulkWrite(BulkWrite.Kind.TIMER, part -> call(new Request("POST", "jobs", job, "timers")
                .header("Idempotency-Key", UUID.randomUUID().toString()).body(part), Counts::new), progress);
        long index = 0;
        for (Timer timer : timers) {
            write.add(index++, timer.fields());
        }
        return write.finish();
    }

    /** The timer, if the job knows the key. */
    public Optional<TimerStatus> getTimer(String job, String key) {
        return timer(job, new Request("GET", "jobs", job, "timers", key));
    }

    /** The first timers whose keys start with a prefix, by key. */
    public List<TimerStatus> timers(String job, String prefix, int most) {
        return list(new Request("GET", "jobs", job, "timers").query("prefix", prefix), most, TimerStatus::new);
    }

    /** Cancels a timer. Its state says whether that was in time, and it is absent if the job does not know the key. */
    public Optional<TimerStatus> cancelTimer(String job, String key) {
        return timer(job, new Request("DELETE", "jobs", job, "timers", key));
    }

    /**
     * Cancels a timer, unless it has a newer version than this. An unknown key is remembered as cancelled, so that a
     * put which this call overtook changes nothing.
     */
    public Optional<TimerStatus> cancelTimer(String job, String key, long version) {
        return timer(job, new Request("DELETE", "jobs", job, "timers", key).query("version", Long.toString(version)));
    }

    /** Cancels the pending timers whose keys start with a prefix, which cannot be empty, and counts them. */
    public long cancelTimers(String job, String prefix) {
        return call(new Request("DELETE", "jobs", job, "timers").query("prefix", prefix),
                answer -> Json.required(answer, "count").getAsLong());
    }

    /** Closes its idle connections. */
    @Override
    public void close() {
        for (Connection connection = idle.poll(); connection != null; connection = idle.poll()) {
            connection.close();
        }
    }

    private static Request put(Job job) {
        return new Request("PUT", "jobs", job.name()).body(job.fields());
    }

    private Optional<TimerStatus> timer(String job, Request request) {
        Optional<TimerStatus> timer = found(request, TimerStatus::new);
        if (!timer.isPresent()) {
            // A misspelt job must not pass for a timer that is gone.
            call(new Request("GET", "jobs", job), Job::new);
        }
        return timer;
    }

    private <T> List<T> list(Request request, int most, Function<JsonObject, T> reader) {
        List<T> items = new ArrayList<>();
        String cursor = null;
        do {
            request.query("cursor", cursor).query("limit", Integer.toString(Math.min(PAGE, most - items.size())));
            cursor = call(request, page -> {
                items.addAll(Json.list(page, "items", item -> reader.apply(item.getAsJsonObject())));
                return Json.text(page, "next");
            });
        } while (cursor != null && items.size() < most);
        return items;
    }

    private <T> Optional<T> found(Request request, Function<JsonObject, T> reader) {
        try {
            return Optional.of(call(request, reader));
        } catch (QuorateException e) {
            if (e.status() == 404) {
                return Optional.empty();
            }
            throw e;
        }
    }

    private <T> T call(Request request, Function<JsonObject, T> reader) {
        Connection pooled = idle.poll();
        Connection connection = pooled == null ? new Connection(nodes) : pooled;
        try {
            return persist(connection, request, reader);
        } finally {
            if (!idle.offer(connection)) {
                connection.close();
            }
        }
    }

    private <T> T persist(Connection connection, Request request, Function<JsonObject, T> reader) {
        long giveUp = Threads.now() + patience;
        int servers = nodes.cluster.servers.size();
        boolean inDoubt = false;
        for (int tries = 1; true; tries++) {
            try {
                return connection.send(request, TIMEOUT + request.body.length / BYTES_PER_MILLISECOND, reader);
            } catch (QuorateException e) {
                if (inDoubt && e.status() == 412) {
                    throw QuorateException.unanswered(
                            "the name is taken, perhaps by an earlier try of this call that got no answer", true, e);
                }
                if (!e.isTransient()) {
                    throw e;
                }
                inDoubt |= e.mayHaveHappened();
                boolean tired = tries >= servers && giveUp <= Threads.now();
                if (tired || Thread.currentThread().isInterrupted()) {
                    throw inDoubt ? QuorateException.unanswered(e.getMessage(), true, e) : e;
                }
                if (tries % servers == 0) {
                    LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(RETRY));
                }
            }
        }
    }
}
