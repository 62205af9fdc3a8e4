package io.quorate.spring;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiFunction;
import java.util.logging.Logger;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.scheduling.annotation.ScheduledAnnotationBeanPostProcessor;
import org.springframework.scheduling.config.CronTask;
import org.springframework.scheduling.config.FixedDelayTask;
import org.springframework.scheduling.config.FixedRateTask;
import org.springframework.scheduling.config.ScheduledTask;
import org.springframework.scheduling.config.ScheduledTaskRegistrar;
import org.springframework.scheduling.config.Task;
import org.springframework.scheduling.config.TaskManagementConfigUtils;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;
import org.springframework.util.StringValueResolver;

/**
 * Stands in for Spring's processor of {@code @Scheduled}. Spring still finds the methods, reads their annotations and
 * builds their tasks, so each version's own rules apply. This only takes the finished task away before it is
 * scheduled. Tasks that come another way, as from a {@code SchedulingConfigurer}, stay with Spring.
 */
final class ScheduledProcessor extends ScheduledAnnotationBeanPostProcessor {
    private static final boolean REACTIVE_STREAMS =
            ClassUtils.isPresent("org.reactivestreams.Publisher", ScheduledProcessor.class.getClassLoader());

    private final DivertingRegistrar registrar;
    private final Set<String> matchedEntries = ConcurrentHashMap.newKeySet();
    private final List<ScheduledMethod> taken = new ArrayList<>();
    /** The bean that this thread is processing. Spring does not pass its name on. */
    private final ThreadLocal<Processing> processing = new ThreadLocal<>();
    private ConfigurableListableBeanFactory beans;
    private List<String> everyInstance;
    private StringValueResolver resolver;
    private boolean closed;
    private volatile Runnable removeReactorHook = () -> {};

    /** A bean, and how many annotations of each of its methods have been seen. */
    private static final class Processing {
        final String name;
        final Map<Method, Integer> seen = new HashMap<>();

        Processing(String name) {
            this.name = name;
        }
    }

    /** Spring's registrar, except that it keeps back the tasks which a thread registers within {@link #divert}. */
    private static final class DivertingRegistrar extends ScheduledTaskRegistrar {
        /** It never gets a scheduler, so it only makes the handles that Spring expects back. */
        private final ScheduledTaskRegistrar idle = new ScheduledTaskRegistrar();
        private final ThreadLocal<List<Task>> diverted = new ThreadLocal<>();
        private final SchedulerThread thread = new SchedulerThread();

        @Override
        public void setTaskScheduler(TaskScheduler scheduler) {
            super.setTaskScheduler(scheduler);
            thread.use(scheduler);
        }

        @Override
        public void setScheduler(Object scheduler) {
            super.setScheduler(scheduler);
            if (scheduler != null) {
                thread.use(scheduler);
            }
        }

        /** With null for the list, the tasks are scheduled as usual, even within an outer call. */
        void divert(List<Task> tasks, Runnable registration) {
            List<Task> outer = diverted.get();
            diverted.set(tasks);
            try {
                registration.run();
            } finally {
                diverted.set(outer);
            }
        }

        @Override
        public ScheduledTask scheduleCronTask(CronTask task) {
            return diverted.get() == null ? super.scheduleCronTask(task)
                    : keep(task, ScheduledTaskRegistrar::scheduleCronTask);
        }

        @Override
        public ScheduledTask scheduleFixedRateTask(FixedRateTask task) {
            return diverted.get() == null ? super.scheduleFixedRateTask(task)
                    : keep(task, ScheduledTaskRegistrar::scheduleFixedRateTask);
        }

        @Override
        public ScheduledTask scheduleFixedDelayTask(FixedDelayTask task) {
            return diverted.get() == null ? super.scheduleFixedDelayTask(task)
                    : keep(task, ScheduledTaskRegistrar::scheduleFixedDelayTask);
        }

        private synchronized <T extends Task> ScheduledTask keep(
                T task, BiFunction<ScheduledTaskRegistrar, T, ScheduledTask> schedule) {
            diverted.get().add(task);
            return schedule.apply(idle, task);
        }
    }

    ScheduledProcessor() {
        this(new DivertingRegistrar());
    }

    private ScheduledProcessor(DivertingRegistrar registrar) {
        super(registrar);
        this.registrar = registrar;
    }

    /** The methods that become jobs. A worker's handlers are fixed when it starts, so none can be added after this. */
    List<ScheduledMethod> methods() {
        synchronized (taken) {
            closed = true;
        }
        BeanMethods.forEach(beans, Scheduled.class, ScheduledMethod::annotations, (name, method, annotations) -> {
            boolean made = beans.containsSingleton(name) && !BeanMethods.isScopedProxy(beans, name);
            if (!made && !staysWithSpring(name, BeanMethods.typeOf(beans, name), method)
                    && !annotations.stream().allMatch(each -> ScheduledMethod.isDisabled(each, resolver))) {
                throw notAnEagerSingleton(name, method);
            }
        });
        everyInstance.stream().filter(entry -> !matchedEntries.contains(entry)).forEach(entry ->
                Logger.getLogger("io.quorate").warning("quorate.every-instance has \"" + entry
                        + "\", but no @Scheduled method has that bean's name, or that bean.method"));
        return new ArrayList<>(taken);
    }

    @Override
    public void setApplicationContext(ApplicationContext context) {
        super.setApplicationContext(context);
        beans = ((ConfigurableApplicationContext) context).getBeanFactory();
        everyInstance = new Settings((ConfigurableApplicationContext) context).everyInstance();
    }

    @Override
    public void setEmbeddedValueResolver(StringValueResolver valueResolver) {
        super.setEmbeddedValueResolver(valueResolver);
        resolver = valueResolver;
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String beanName) {
        // An expression in an annotation may create another bean on the way.
        Processing outer = processing.get();
        processing.set(new Processing(beanName));
        try {
            return super.postProcessAfterInitialization(bean, beanName);
        } finally {
            processing.set(outer);
        }
    }

    @Override
    protected void processScheduled(Scheduled scheduled, Method method, Object bean) {
        String registered = processing.get().name;
        String name = ScopedProxyUtils.isScopedTarget(registered) ? ScopedProxyUtils.getOriginalBeanName(registered)
                : registered;
        Class<?> type = AopProxyUtils.ultimateTargetClass(bean);
        if (staysWithSpring(name, type, method)) {
            registrar.divert(null, () -> super.processScheduled(scheduled, method, bean));
            return;
        }
        int position = processing.get().seen.merge(method, 1, Integer::sum);
        if (ScheduledMethod.isDisabled(scheduled, resolver)) {
            super.processScheduled(scheduled, method, bean);
            return;
        }
        boolean singleton = beans.containsBean(registered) && beans.isSingleton(registered);
        synchronized (taken) {
            if (closed || !singleton) {
                throw notAnEagerSingleton(name, method);
            }
        }
        List<Task> tasks = new ArrayList<>();
        boolean reactive = REACTIVE_STREAMS && ReactiveMethod.isReactive(method);
        registrar.divert(tasks, () -> {
            if (reactive) {
                readSchedule(scheduled, name, method);
            } else {
                super.processScheduled(scheduled, method, bean);
            }
        });
        if (tasks.isEmpty()) {
            throw ScheduledMethod.cannotMove(name, method, "it runs once after each start, and has no schedule", null);
        }
        String zone = resolver.resolveStringValue(scheduled.zone());
        ScheduledWork work = reactive ? ScheduledWork.reactive(bean, method) : called(name, bean, method, tasks.get(0));
        if (reactive) {
            removeReactorHook = ReactiveMethod.addMdcHook(this);
        }
        if (!work.overlaps && !namesScheduler(scheduled)) {
            work = work.with(registrar.thread.inTurn(work.handler, beans));
        }
        synchronized (taken) {
            taken.add(new ScheduledMethod(name, method, position, tasks.get(0), work, zone));
        }
    }

    @Override
    public void destroy() {
        super.destroy();
        removeReactorHook.run();
    }

    /** Spring has had this attribute since 6.1. */
    private static boolean namesScheduler(Scheduled scheduled) {
        return StringUtils.hasText((String) AnnotationUtils.getValue(scheduled, "scheduler"));
    }

    /** Has Spring build the task around a stand-in, since it would call a reactive method to get its publisher. */
    private void readSchedule(Scheduled scheduled, String name, Method method) {
        Runnable standIn = () -> {};
        try {
            super.processScheduled(scheduled, ClassUtils.getMethod(Runnable.class, "run"), standIn);
        } catch (IllegalStateException e) {
            throw ScheduledMethod.cannotMove(name, method, "Spring refuses its annotation", e);
        }
    }

    private ScheduledWork called(String name, Object bean, Method method, Task task) {
        AdvisedMethod advised;
        try {
            advised = new AdvisedMethod(bean, method);
        } catch (IllegalArgumentException e) {
            throw ScheduledMethod.cannotMove(name, method, e.getMessage(), e);
        }
        if (advised.isAsyncOutOfReach() && !Futures.isFuture(method.getReturnType())
                && beans.containsBean(TaskManagementConfigUtils.ASYNC_EXECUTION_ASPECT_BEAN_NAME)) {
            throw ScheduledMethod.cannotMove(name, method, "AspectJ weaves its @Async, so a run cannot tell how it"
                    + " ends; remove @Async, or return a Future", null);
        }
        return ScheduledWork.called(bean, method, advised, task.getRunnable());
    }

    private boolean staysWithSpring(String name, Class<?> type, Method method) {
        List<String> entries = new ArrayList<>(Arrays.asList(name, name + "." + method.getName()));
        entries.retainAll(everyInstance);
        matchedEntries.addAll(entries);
        return !entries.isEmpty() || AnnotatedElementUtils.hasAnnotation(method, EveryInstance.class)
                || AnnotatedElementUtils.hasAnnotation(type, EveryInstance.class);
    }

    private static IllegalStateException notAnEagerSingleton(String name, Method method) {
        return ScheduledMethod.cannotMove(name, method, "its bean is lazy, scoped or a prototype, so Spring schedules"
                + " it anew whenever such a bean is made", null);
    }
}
