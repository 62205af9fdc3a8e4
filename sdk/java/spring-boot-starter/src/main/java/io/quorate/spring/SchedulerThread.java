package io.quorate.spring;

import io.quorate.JobHandler;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.annotation.ScheduledAnnotationBeanPostProcessor;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;

/**
 * Spring's scheduler has one thread by default, so methods that share fields need no lock. Each run has a thread of its
 * own here, so in such an application they take turns.
 */
final class SchedulerThread {
    private static final String USUAL_NAME = ScheduledAnnotationBeanPostProcessor.DEFAULT_TASK_SCHEDULER_BEAN_NAME;

    private final Lock turn = new ReentrantLock(true);
    /** What the registrar was given, if anything. That is known only once the context has been refreshed. */
    private volatile Object given;

    void use(Object scheduler) {
        // From Spring 6.1 the registrar gets a router, which looks the scheduler up among the beans.
        if (!scheduler.getClass().getSimpleName().equals("TaskSchedulerRouter")) {
            given = scheduler;
        }
    }

    JobHandler inTurn(JobHandler handler, ListableBeanFactory beans) {
        return context -> {
            if (!hasOneThread(given == null ? schedulerAmong(beans) : given)) {
                handler.handle(context);
                return;
            }
            turn.lockInterruptibly();
            try {
                handler.handle(context);
            } finally {
                turn.unlock();
            }
        };
    }

    /** As Spring chooses it, or null if Spring would make its own. */
    private static Object schedulerAmong(ListableBeanFactory beans) {
        for (Class<?> type : new Class<?>[] {TaskScheduler.class, ScheduledExecutorService.class}) {
            Object only = beans.getBeanProvider(type).getIfUnique();
            if (only != null) {
                return only;
            }
            if (beans.getBeanNamesForType(type).length > 0) {
                return beans.containsBean(USUAL_NAME) ? beans.getBean(USUAL_NAME) : null;
            }
        }
        return null;
    }

    private static boolean hasOneThread(Object scheduler) {
        Object executor = scheduler instanceof ThreadPoolTaskScheduler
                ? ((ThreadPoolTaskScheduler) scheduler).getScheduledExecutor() : scheduler;
        return executor == null || executor instanceof ScheduledThreadPoolExecutor
                && ((ScheduledThreadPoolExecutor) executor).getCorePoolSize() <= 1;
    }
}
