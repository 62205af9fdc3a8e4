package io.quorate;

import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.UUID;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Consumer;

/** The threads of a running worker: its polls, updates and deadlines, and the attempts that they start. */
final class Engine {
    private static final long POLL_MARGIN = 1500;

    final StatusTracker status;
    private final Profile profile;
    private final Pool pool = new Pool();
    /** The attempts that have been told to stop, and still have time to. */
    private final Queue<Attempt> stopping = new ConcurrentLinkedQueue<>();
    private final SharedSession shared;
    private final Channel polls;
    private final Channel updates;
    private final OutputBudget budget = new OutputBudget(Threads::now);
    private final Uploader uploader;
    private final Declarer declarer;
    private final List<Pauser> pausers = new ArrayList<>();
    private final InputsCache inputs;

    Engine(QuorateCluster cluster, Profile profile, List<Job> jobs, List<UnservedJobs> unserved) {
        this.profile = profile;
        Nodes nodes = new Nodes(cluster);
        shared = new SharedSession(() -> new Session(UUID.randomUUID().toString(), profile.slots, this::launch));
        polls = new Channel(nodes, "poll");
        updates = new Channel(nodes, "update");
        uploader = new Uploader(nodes, profile, shared, budget);
        status = new StatusTracker(cluster.servers.size());
        unserved.forEach(each -> pausers.add(new Pauser(nodes, profile, shared, status, each, jobs)));
        declarer = new Declarer(nodes, profile, shared, status, jobs, pausers);
        inputs = InputsCache.of(nodes);
    }

    void start() {
        uploader.start();
        declarer.start();
        pausers.forEach(Pauser::start);
        Threads.repeat("quorate-clock", shared::isDone, this::keepTime, this::release);
        Threads.repeat("quorate-update", shared::isDone, this::update, updates::close);
        Threads.repeat("quorate-poll", shared::isDone, this::poll, polls::close);
    }

    void drain(long millis) {
        shared.change(session -> session.drain(Threads.now() + millis));
        // So that the next poll says so at once.
        polls.abort();
    }

    /** Waits for a drain of this length to end. After a stubborn handler it goes on in the background. */
    void awaitEnd(long drain) throws InterruptedException {
        if (!shared.awaitDone(drain + Attempt.TIME_TO_STOP)) {
            int running = shared.read(Session::running);
            if (running > 0) {
                Log.warning(running + " attempts have ignored their stop. The worker stays in the cluster until they"
                        + " return, or the process ends");
                return;
            }
        }
        uploader.finish();
        shared.awaitDone(Session.PATIENCE_WITH_RESULTS);
    }

    private void keepTime() {
        shared.keepTime();
        budget.tick();
        pool.recruit();
        stopping.removeIf(attempt -> attempt.checkStop(Threads.now()));
    }

    private void release() {
        polls.abort();
        updates.abort();
        pool.close();
    }

    private void poll() {
        Poll poll = shared.nextPoll();
        if (poll == null) {
            return;
        }
        try {
            Poll.Work work = polls.post(poll.toJson(profile), poll.wait + POLL_MARGIN, Poll.Work::new);
            status.polled(Threads.now());
            shared.change(present -> poll.session.polled(poll, work, Threads.now()));
        } catch (QuorateException e) {
            // Leaving makes the cluster refuse the poll in flight, perhaps before the last update is answered.
            if (!shared.read(present -> poll.session.isLeaving())) {
                status.pollFailed(e);
                failed(polls, poll.session, e);
            }
        }
    }

    private void update() {
        Update update = shared.nextUpdate();
        if (update == null) {
            return;
        }
        try {
            List<Grant> grants = updates.post(update.toJson(profile), Channel.TIMEOUT, Update::grants);
            shared.change(present -> update.session.updated(update, grants, Threads.now()));
            pool.recruit();
        } catch (QuorateException e) {
            failed(updates, update.session, e);
        }
    }

    private void failed(Channel channel, Session session, QuorateException failure) {
        if (!"replaced".equals(failure.code())) {
            channel.backOff(failure);
            return;
        }
        if (shared.read(present -> session.isConnected() && session.isServing())) {
            Log.warning("The cluster has replaced or forgotten worker " + profile.name
                    + ". It stops its attempts, and joins again once they have ended");
        }
        shared.change(present -> session.replace(Threads.now()));
        Threads.pause(Channel.LONGEST_RETRY);
    }

    private Consumer<StopReason> launch(Session session, Grant grant) {
        Output output = new Output(session, grant.ticket, uploader);
        Attempt attempt = new Attempt(grant, profile, output, inputs, pool::execute);
        pool.add(() -> {
            shared.tick();
            Report report = attempt.make();
            boolean keepsSlot = uploader.isOverBudget(output);
            shared.change(present -> {
                session.finished(grant.ticket, report);
                session.withholdSlots(keepsSlot ? 1 : 0);
                if (!output.isSettled()) {
                    session.setUploading(true);
                }
            });
            if (keepsSlot) {
                uploader.awaitSent(output);
                shared.change(present -> session.withholdSlots(-1));
            }
        });
        return reason -> {
            attempt.stop(reason);
            stopping.add(attempt);
        };
    }
}
