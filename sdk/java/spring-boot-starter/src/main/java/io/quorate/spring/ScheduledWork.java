package io.quorate.spring;

import io.quorate.JobHandler;
import java.lang.reflect.Method;
import java.lang.reflect.UndeclaredThrowableException;
import org.springframework.aop.support.AopUtils;
import org.springframework.util.ReflectionUtils;

/** How a run does the work of a {@code @Scheduled} method, and when Spring would have taken that work for done. */
final class ScheduledWork {
    final JobHandler handler;
    /** Spring goes on to the next time of a cron or a fixed rate while the work is still going. */
    final boolean overlaps;
    /** Spring counts a fixed delay from the work's start, since it does not see its end. */
    final boolean delaysFromStart;

    private ScheduledWork(JobHandler handler, boolean overlaps, boolean delaysFromStart) {
        this.handler = handler;
        this.overlaps = overlaps;
        this.delaysFromStart = delaysFromStart;
    }

    ScheduledWork with(JobHandler other) {
        return new ScheduledWork(other, overlaps, delaysFromStart);
    }

    static ScheduledWork reactive(Object bean, Method method) {
        return new ScheduledWork(new ReactiveMethod(bean, method), true, false);
    }

    /** Spring's task for the method also records Spring's metrics, but drops what the method returns. */
    static ScheduledWork called(Object bean, Method method, AdvisedMethod advised, Runnable task) {
        if (advised.isAsync() || !Futures.isFuture(method.getReturnType())) {
            return new ScheduledWork(advised.awaited(unwrapped(context -> task.run())), advised.isAsync(),
                    advised.isAsync());
        }
        Method callable = AopUtils.selectInvocableMethod(method, bean.getClass());
        ReflectionUtils.makeAccessible(callable);
        JobHandler caller = context -> Futures.await(ReflectionUtils.invokeMethod(callable, bean));
        return new ScheduledWork(advised.awaited(unwrapped(caller)), true, true);
    }

    /** Spring wraps a checked exception in one with no message, which would be the last line of the run's output. */
    private static JobHandler unwrapped(JobHandler caller) {
        return context -> {
            try {
                caller.handle(context);
            } catch (UndeclaredThrowableException e) {
                ReflectionUtils.rethrowException(e.getCause() == null ? e : e.getCause());
            }
        };
    }
}
