package io.quorate;

import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** The SDK's clock and background threads, none of which keeps the JVM alive. */
final class Threads {
    private static final SuspendAwareClock CLOCK = SuspendAwareClock.ofSystem();

    private Threads() {}

    /** Monotonic milliseconds. */
    static long now() {
        return CLOCK.now();
    }

    /** Its threads see the classes that the calling thread sees, wherever they are made. */
    static ThreadFactory factory(String prefix) {
        AtomicInteger count = new AtomicInteger();
        ClassLoader loader = Thread.currentThread().getContextClassLoader();
        return task -> {
            Thread thread = new Thread(task, prefix + "-" + count.incrementAndGet());
            thread.setDaemon(true);
            thread.setContextClassLoader(loader);
            return thread;
        };
    }

    /** Repeats a step until {@code over}. A worker with one thread dead would hold shards that it never runs. */
    static Thread repeat(String name, BooleanSupplier over, Runnable step, Runnable last) {
        Thread thread = new Thread(() -> {
            while (!over.getAsBoolean()) {
                try {
                    step.run();
                } catch (RuntimeException | OutOfMemoryError e) {
                    Log.error("Thread " + name + " failed, and will go on", e);
                    pause(100);
                }
            }
            last.run();
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** Sleeps on one of the SDK's own threads. It may wake early. */
    static void pause(long millis) {
        Thread.interrupted();
        LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(millis));
    }
}
