package io.quorate;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiPredicate;
import java.util.function.Supplier;

/**
 * Runs a group's handlers in this process. It connects in the background, so it starts while the cluster is down,
 * and it keeps the JVM alive until it is closed.
 */
public final class QuorateWorker implements AutoCloseable {
    private final String name;
    private final Engine engine;
    private final long drain;
    private final Thread exitHook = new Thread(this::close, "quorate-exit");
    private final CompletableFuture<Void> closed = new CompletableFuture<>();

    private QuorateWorker(String name, Engine engine, long drain) {
        this.name = name;
        this.engine = engine;
        this.drain = drain;
    }

    /** A worker for the jobs whose handler has this group, which is usually the application's name. */
    public static Builder builder(QuorateCluster cluster, String group) {
        return new Builder(cluster, group);
    }

    /** The name that the cluster knows it by. */
    public String name() {
        return name;
    }

    /** Waits until it has joined the cluster and its jobs are declared, and says whether that has happened. */
    public boolean awaitReady(Duration timeout) throws InterruptedException {
        return engine.status.awaitReady(timeout.toMillis());
    }

    /** Whether it is connected now, and what the cluster refuses. */
    public WorkerStatus status() {
        return engine.status.status(Threads.now());
    }

    /**
     * Gives the status once there is something to tell: the cluster has answered its declarations or refused the
     * worker, every node has failed to answer, or the timeout has passed.
     */
    public WorkerStatus awaitStatus(Duration timeout) throws InterruptedException {
        return engine.status.awaitKnown(timeout.toMillis());
    }

    /**
     * Claims nothing more, waits the drain time for its attempts, interrupts the rest, delivers the results and
     * leaves the cluster. If a handler ignores that for five seconds, or the caller is interrupted, this returns and
     * the rest happens in the background.
     */
    @Override
    public void close() {
        if (closed.isDone()) {
            return;
        }
        engine.drain(drain);
        try {
            engine.awaitEnd(drain);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        try {
            Runtime.getRuntime().removeShutdownHook(exitHook);
        } catch (IllegalStateException e) {
            Log.fine("The JVM is exiting already", e);
        }
        closed.complete(null);
    }

    private void start(boolean closeOnExit) {
        if (closeOnExit) {
            Runtime.getRuntime().addShutdownHook(exitHook);
        }
        engine.start();
        Thread keeper = new Thread(closed::join, "quorate-worker");
        keeper.setDaemon(false);
        keeper.start();
    }

    /** Says what a worker serves, and starts it. */
    public static final class Builder {
        /** What {@link #slots} is unless it is set. */
        public static final int DEFAULT_SLOTS = 64;
        private static final int MOST_SLOTS = 100_000;
        private static final int NAME_CHARACTERS = 200;
        private static final Duration LONGEST_TIME = Duration.ofDays(3660);

        private final QuorateCluster cluster;
        private final String group;
        private final Map<String, JobHandler> handlers = new HashMap<>();
        private final Map<String, Duration> initialDelays = new HashMap<>();
        private final Map<String, Job> jobs = new TreeMap<>();
        private final Map<String, String> labels = new HashMap<>();
        private final List<AttemptListener> listeners = new ArrayList<>();
        private final Map<String, Supplier<UnservedJobs>> unservedByMark = new HashMap<>();
        private String name;
        private int slots = DEFAULT_SLOTS;
        private Duration drain = Duration.ofSeconds(30);
        private boolean closeOnExit = true;
        private boolean startPaused;

        private Builder(QuorateCluster cluster, String group) {
            this.cluster = Objects.requireNonNull(cluster, "cluster");
            this.group = checked("group", group);
        }

        /** Declares a job, and serves it with a handler of the job's name. It needs an {@code app} token. */
        public Builder job(Job job, JobHandler handler) {
            return handler(job.name(), handler).declare(job.handler(group, job.name()));
        }

        /**
         * Declares and serves a job, but takes none of its runs until the worker has been up for the initial delay. If
         * the job is new and has {@code every} or {@code delay}, it is first due then, or a few seconds from now if
         * that is later. The job keeps that time as its {@code start}, so a restart does not move its due times.
         */
        public Builder job(Job job, Duration initialDelay, JobHandler handler) {
            checked("the initial delay", initialDelay);
            job(job, handler);
            initialDelays.put(job.name(), initialDelay);
            return this;
        }

        /**
         * Pauses a job of this group once no worker has had its handler for this long, and resumes one that was paused
         * so if this worker has its handler. It covers only the jobs whose description starts with the mark, and never
         * undoes an operator's pause. Call it once for each mark. It needs an {@code app} token.
         */
        public Builder pauseUnserved(String mark, Duration after) {
            return pauseUnserved(mark, after, (old, own) -> false, (old, own) -> false);
        }

        /**
         * The same, for jobs whose names follow their code. Each test gets a job that is not declared here, and then
         * one that is.
         *
         * <p>A new job with the mark stays paused for as long as other workers serve one that {@code mayBeRenamed} to
         * it. If they have the same schedule, the new one then goes on from where the old one stopped, and otherwise
         * with its newest due time. A job whose schedule changes pauses at once those that have the {@code sameCode}
         * and the same parameters. A job that someone has resumed beside another does not wait for it again.
         */
        public Builder pauseUnserved(String mark, Duration after, BiPredicate<Job, Job> mayBeRenamed,
                BiPredicate<Job, Job> sameCode) {
            long patience = checked("the wait before a pause", after).toMillis();
            unservedByMark.put(Objects.requireNonNull(mark, "mark"),
                    () -> new UnservedJobs(group, mark, patience, mayBeRenamed, sameCode));
            return this;
        }

        /**
         * Has the jobs that are new to the cluster created paused, for a cut-over from a scheduler that still runs
         * them. {@code quorate resume --group} starts them, except those that are declared paused themselves.
         */
        public Builder startPaused(boolean paused) {
            startPaused = paused;
            return this;
        }

        /** What {@link #startPaused} has set. */
        public boolean startsPaused() {
            return startPaused;
        }

        /** Serves the jobs that name this handler, wherever they are defined. A {@code worker} token is enough. */
        public Builder handler(String handlerName, JobHandler handler) {
            Objects.requireNonNull(handler, "handler");
            if (handlers.putIfAbsent(checked("handler's name", handlerName), handler) != null) {
                throw new IllegalArgumentException("the handler \"" + handlerName + "\" is given twice");
            }
            return this;
        }

        /** Declares a job that names one of this group's handlers. It needs an {@code app} token. */
        public Builder declare(Job job) {
            if (jobs.putIfAbsent(checked("job's name", job.name()), job) != null) {
                throw new IllegalArgumentException("the job \"" + job.name() + "\" is declared twice");
            }
            return this;
        }

        /** No two live processes may share a name. The default is the host's, with a random ending. */
        public Builder name(String workerName) {
            name = checked("worker's name", workerName);
            return this;
        }

        /** A label for jobs' selectors. */
        public Builder label(String key, String value) {
            labels.put(Objects.requireNonNull(key, "key"), Objects.requireNonNull(value, "value"));
            return this;
        }

        /** The most attempts at once, which bounds its threads. The default is 64. */
        public Builder slots(int count) {
            if (count < 1 || count > MOST_SLOTS) {
                throw new IllegalArgumentException("slots is " + count + ", and must be from 1 to " + MOST_SLOTS);
            }
            slots = count;
            return this;
        }

        /** How long closing waits for attempts before it interrupts them. The default is 30 seconds. */
        public Builder drain(Duration time) {
            drain = checked("drain", time);
            return this;
        }

        /** Adds a listener to every attempt. */
        public Builder listener(AttemptListener listener) {
            listeners.add(Objects.requireNonNull(listener, "listener"));
            return this;
        }

        /** By default it closes as the JVM exits, as on SIGTERM. Turn that off to close things in your own order. */
        public Builder closeOnExit(boolean close) {
            closeOnExit = close;
            return this;
        }

        /** Starts the worker, and returns at once. */
        public QuorateWorker start() {
            if (handlers.isEmpty() && unservedByMark.isEmpty()) {
                throw new IllegalStateException("a worker needs a job or a handler");
            }
            String chosen = name == null ? uniqueName() : name;
            Map<String, Long> servedFrom = new HashMap<>();
            initialDelays.forEach((handler, delay) -> servedFrom.put(handler, Threads.now() + delay.toMillis()));
            Profile profile = new Profile(chosen, group, slots, handlers, servedFrom, labels, listeners);
            List<UnservedJobs> unserved = new ArrayList<>();
            unservedByMark.values().forEach(each -> unserved.add(each.get()));
            List<Job> declared = new ArrayList<>(jobs.values());
            if (startPaused) {
                declared.replaceAll(job -> job.isPaused() ? job.stopped() : job.paused(true));
            }
            Engine engine = new Engine(cluster, profile, declared, unserved);
            QuorateWorker worker = new QuorateWorker(chosen, engine, drain.toMillis());
            worker.start(closeOnExit);
            return worker;
        }

        /** Containers share host names and process ids, so neither makes a name unique. */
        private String uniqueName() {
            String ending = "-" + UUID.randomUUID().toString().substring(0, 8);
            try {
                return InetAddress.getLocalHost().getHostName().split("\\.")[0] + ending;
            } catch (UnknownHostException e) {
                return "java" + ending;
            }
        }

        private static Duration checked(String what, Duration time) {
            if (time.isNegative() || time.compareTo(LONGEST_TIME) > 0) {
                throw new IllegalArgumentException(what + " is " + time + ", and must be from 0 to 3660 days");
            }
            return time;
        }

        private static String checked(String what, String text) {
            if (text == null || text.trim().isEmpty() || text.contains("/")
                    || text.codePointCount(0, text.length()) > NAME_CHARACTERS) {
                throw new IllegalArgumentException("the " + what + " \"" + text + "\" must have 1 to "
                        + NAME_CHARACTERS + " characters, and no /");
            }
            return text;
        }
    }
}
