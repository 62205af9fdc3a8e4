package io.quorate;

import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * The present {@link Session}, behind a lock and on the real clock. Each thread of a worker waits here for its
 * turn to act. No call is made, and no handler or listener runs, under the lock.
 */
final class SharedSession {
    private static final long LONGEST_SLEEP = 1000;

    private final ReentrantLock lock = new ReentrantLock();
    private final Condition somethingToSay = lock.newCondition();
    private final Condition earlierDeadline = lock.newCondition();
    /** The session has connected, begun to drain, or been succeeded. */
    private final Condition newPhase = lock.newCondition();
    private final CountDownLatch done = new CountDownLatch(1);
    private final Supplier<Session> incarnations;
    private Session session;
    private boolean connected;
    private long nextTick = Session.NEVER;

    SharedSession(Supplier<Session> incarnations) {
        this.incarnations = incarnations;
        session = incarnations.get();
    }

    /** Changes the present session, and wakes whoever then has something to do. */
    void change(Consumer<Session> change) {
        lock.lock();
        try {
            boolean serving = session.isServing();
            change.accept(session);
            settle();
            somethingToSay.signal();
            if (serving != session.isServing()) {
                newPhase.signalAll();
            }
        } finally {
            lock.unlock();
        }
    }

    <T> T read(Function<Session, T> reader) {
        lock.lock();
        try {
            return reader.apply(session);
        } finally {
            lock.unlock();
        }
    }

    /** Acts on the deadlines that have passed, now and not when the clock's thread next wakes. */
    void tick() {
        read(present -> {
            present.tick(Threads.now());
            return null;
        });
    }

    /** Waits for a deadline, and acts on it. */
    void keepTime() {
        change(present -> {
            nextTick = Math.min(present.deadline(), Threads.now() + LONGEST_SLEEP);
            await(earlierDeadline, nextTick - Threads.now());
        });
    }

    /** The poll to send, or null after a wait. */
    Poll nextPoll() {
        return next(present -> present.poll(Threads.now()), newPhase);
    }

    /** The update to send, or null after a wait. */
    Update nextUpdate() {
        return next(present -> present.update(Threads.now()), somethingToSay);
    }

    /** The session to declare jobs in, if it is not {@code last} or if {@code due} has come; or null after a wait. */
    Session nextToDeclare(Session last, long due) {
        return next(present -> {
            boolean wanted = present != last || due <= Threads.now();
            return wanted && present.isConnected() && present.isServing() ? present : null;
        }, newPhase);
    }

    boolean isDone() {
        return done.getCount() == 0;
    }

    boolean awaitDone(long millis) throws InterruptedException {
        return done.await(millis, TimeUnit.MILLISECONDS);
    }

    private <T> T next(Function<Session, T> ask, Condition reason) {
        return read(present -> {
            T request = ask.apply(present);
            // After settling there may be a successor to ask, and nobody left to say so.
            settle();
            if (request == null && present == session && !isDone()) {
                await(reason, LONGEST_SLEEP);
            }
            return request;
        });
    }

    private void settle() {
        session.tick(Threads.now());
        if (session.needsSuccessor() || session.isDone() && !isDone()) {
            List<Report> unsent = session.unsent();
            if (!unsent.isEmpty()) {
                Log.warning("The cluster has not acknowledged these results: " + unsent);
            }
            if (session.isDone()) {
                done.countDown();
            } else {
                session = incarnations.get();
            }
            somethingToSay.signal();
            earlierDeadline.signal();
            newPhase.signalAll();
        }
        if (connected != session.isConnected()) {
            connected = session.isConnected();
            newPhase.signalAll();
        }
        if (session.deadline() < nextTick) {
            earlierDeadline.signal();
        }
    }

    private static void await(Condition condition, long millis) {
        try {
            condition.await(millis, TimeUnit.MILLISECONDS);
        } catch (InterruptedException e) {
            Log.fine("A worker's own threads end only when it is closed", e);
        }
    }
}
