package io.quorate.spring;

import io.quorate.JobContext;
import io.quorate.JobHandler;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.reactivestreams.Publisher;
import org.reactivestreams.Subscriber;
import org.reactivestreams.Subscription;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.CoroutinesUtils;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapter;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;
import reactor.core.scheduler.Schedulers;

/**
 * A {@code @Scheduled} method that returns a publisher, or suspends. As Spring does, it gets the publisher once and
 * subscribes for each run. Spring's own subscriber only logs a failure, and cannot be waited for or cancelled.
 */
final class ReactiveMethod implements JobHandler {
    private final Publisher<?> publisher;

    ReactiveMethod(Object bean, Method method) {
        if (KotlinDetector.isSuspendingFunction(method)) {
            // The one argument stands for the continuation.
            publisher = CoroutinesUtils.invokeSuspendingFunction(method, bean, new Object[1]);
        } else {
            Method callable = AopUtils.selectInvocableMethod(method, bean.getClass());
            ReflectionUtils.makeAccessible(callable);
            publisher = adapter(method).toPublisher(ReflectionUtils.invokeMethod(callable, bean));
        }
    }

    /**
     * Has Reactor's schedulers pass an attempt's MDC on, and gives what undoes that. Hooks hold for the whole JVM,
     * which may have several application contexts, so each owner has one of its own.
     */
    static Runnable addMdcHook(Object owner) {
        if (!isPresent("reactor.core.scheduler.Schedulers")) {
            return () -> {};
        }
        String key = ReactiveMethod.class.getName() + System.identityHashCode(owner);
        Schedulers.onScheduleHook(key, ReactiveMethod::withMdc);
        return () -> Schedulers.resetOnScheduleHook(key);
    }

    /** Whether Spring would subscribe to it, which it does from 6.1. It is false for a method that Spring refuses. */
    static boolean isReactive(Method method) {
        if (!isPresent("org.springframework.scheduling.annotation.ScheduledAnnotationReactiveSupport")) {
            return false;
        }
        if (KotlinDetector.isSuspendingFunction(method)) {
            return method.getParameterCount() == 1 && isPresent("kotlinx.coroutines.reactor.MonoKt");
        }
        ReactiveAdapter adapter = adapter(method);
        return method.getParameterCount() == 0 && adapter != null && adapter.getDescriptor().isDeferred();
    }

    @Override
    public void handle(JobContext context) throws Exception {
        CompletableFuture<Void> end = new CompletableFuture<>();
        publisher.subscribe(new Subscriber<Object>() {
            @Override
            public void onSubscribe(Subscription subscription) {
                end.whenComplete((nothing, failure) -> {
                    if (end.isCancelled()) {
                        subscription.cancel();
                    }
                });
                subscription.request(Long.MAX_VALUE);
            }

            @Override
            public void onNext(Object item) {}

            @Override
            public void onError(Throwable failure) {
                end.completeExceptionally(failure);
            }

            @Override
            public void onComplete() {
                end.complete(null);
            }
        });
        if (context.isStopped()) {
            // Work that ran on this thread may have swallowed the interrupt.
            end.cancel(true);
        }
        Futures.await(end);
    }

    private static Runnable withMdc(Runnable task) {
        Map<String, String> mdc = Mdc.copy();
        return mdc.isEmpty() ? task : () -> {
            Map<String, String> before = Mdc.add(mdc);
            try {
                task.run();
            } finally {
                Mdc.restore(before);
            }
        };
    }

    private static ReactiveAdapter adapter(Method method) {
        return ReactiveAdapterRegistry.getSharedInstance().getAdapter(method.getReturnType());
    }

    private static boolean isPresent(String className) {
        return ClassUtils.isPresent(className, ReactiveMethod.class.getClassLoader());
    }
}
