package io.quorate.spring;

import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.springframework.util.ReflectionUtils;

/** Makes an attempt wait for the future that a method returns. */
final class Futures {
    private Futures() {}

    static boolean isFuture(Class<?> type) {
        return Future.class.isAssignableFrom(type) || CompletionStage.class.isAssignableFrom(type);
    }

    /** Throws what a future fails with, and cancels it on an interrupt. It ignores any other value. */
    static void await(Object returned) throws Exception {
        if (returned == null || !isFuture(returned.getClass())) {
            return;
        }
        Future<?> future = returned instanceof CompletionStage
                ? ((CompletionStage<?>) returned).toCompletableFuture() : (Future<?>) returned;
        try {
            future.get();
        } catch (InterruptedException e) {
            future.cancel(true);
            throw e;
        } catch (ExecutionException e) {
            ReflectionUtils.rethrowException(e.getCause() == null ? e : e.getCause());
        }
    }
}
