package io.quorate.spring;

import java.lang.ref.WeakReference;
import java.util.Map;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.util.ReflectionUtils;

/** A call that {@code @Async} hands to its executor, and the attempt that waits for it. */
final class AsyncCall {
    private static final long DROP_CHECK_MILLIS = 500;

    /** An executor may discard a task and tell nobody. The only sign is that nothing refers to it any more. */
    private final WeakReference<MethodInvocation> queued;
    private final Map<String, String> mdc = Mdc.copy();
    private Thread thread;
    private boolean stopped;
    private boolean ended;
    private Object result;
    private Throwable failure;

    /** It is made on the attempt's thread. */
    AsyncCall(MethodInvocation invocation) {
        queued = new WeakReference<>(invocation);
    }

    /** Runs on the executor. It passes a failure on, so the application's handler for those still gets it. */
    Object run(MethodInvocation invocation) throws Throwable {
        synchronized (this) {
            if (stopped) {
                return null;
            }
            thread = Thread.currentThread();
        }
        Map<String, String> before = Mdc.add(mdc);
        try {
            Object returned = invocation.proceed();
            end(returned, null);
            return returned;
        } catch (Throwable e) {
            end(null, e);
            throw e;
        } finally {
            Mdc.restore(before);
        }
    }

    /** Waits for the method, and for a future that it returns. An interrupt is passed on to them. */
    void await() throws Exception {
        boolean interrupted = awaitReturn();
        if (failure != null) {
            ReflectionUtils.rethrowException(failure);
        }
        if (interrupted) {
            Thread.currentThread().interrupt();
        }
        Futures.await(result);
    }

    /** Once the method has begun, this outlasts an interrupt, since the attempt must not end before its work. */
    private synchronized boolean awaitReturn() throws InterruptedException {
        while (!ended) {
            if (thread == null && queued.get() == null) {
                throw new IllegalStateException("the executor of @Async discarded the call");
            }
            try {
                wait(DROP_CHECK_MILLIS);
            } catch (InterruptedException e) {
                stopped = true;
                if (thread == null) {
                    throw e;
                }
                if (!ended) {
                    thread.interrupt();
                }
            }
        }
        return stopped;
    }

    private synchronized void end(Object returned, Throwable thrown) {
        result = returned;
        failure = thrown;
        ended = true;
        if (stopped) {
            // The executor's next task must not get the interrupt.
            Thread.interrupted();
        }
        notifyAll();
    }
}
