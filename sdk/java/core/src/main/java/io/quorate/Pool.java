package io.quorate;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Runs every task at once, on no more threads than that takes. While tasks are queued, one thread is always on its
 * way to them. So a batch of quick handlers is worked off by a few threads, and slow ones get a thread each. The
 * worker's slots bound the tasks, and so the threads.
 */
final class Pool {
    private final ThreadPoolExecutor threads = new ThreadPoolExecutor(0, Integer.MAX_VALUE, 1, TimeUnit.MINUTES,
            new SynchronousQueue<>(), Threads.factory("quorate-handler"), new ThreadPoolExecutor.DiscardPolicy());
    private final Queue<Runnable> tasks = new ConcurrentLinkedQueue<>();
    private final AtomicBoolean recruiting = new AtomicBoolean();

    /** Queues a task for the next {@link #recruit}. */
    void add(Runnable task) {
        tasks.add(task);
    }

    void execute(Runnable task) {
        add(task);
        recruit();
    }

    void recruit() {
        if (!tasks.isEmpty() && recruiting.compareAndSet(false, true)) {
            try {
                threads.execute(this::work);
            } catch (OutOfMemoryError e) {
                recruiting.set(false);
                Log.error("Cannot start a thread, so attempts wait for one that is running", e);
            }
        }
    }

    void close() {
        threads.shutdown();
    }

    private void work() {
        recruiting.set(false);
        for (Runnable task = tasks.poll(); task != null; task = tasks.poll()) {
            recruit();
            task.run();
            Thread.interrupted();
        }
    }
}
