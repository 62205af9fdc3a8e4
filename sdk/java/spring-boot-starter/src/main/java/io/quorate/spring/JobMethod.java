package io.quorate.spring;

import io.quorate.Job;
import io.quorate.JobContext;
import io.quorate.JobHandler;
import io.quorate.QuorateWorker;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.config.EmbeddedValueResolver;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.scheduling.annotation.ScheduledAnnotationBeanPostProcessor;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;
import org.springframework.util.StringValueResolver;

/** A bean's method that has {@link QuorateJob}. It is called through the bean's proxy, so its advice applies. */
final class JobMethod {
    private final Object bean;
    private final Method method;
    private final QuorateJob annotation;

    private JobMethod(Object bean, Method method, QuorateJob annotation) {
        this.bean = bean;
        this.method = method;
        this.annotation = annotation;
    }

    /** Of the lazy beans, it makes only those that have a job. */
    static List<JobMethod> findAll(ConfigurableListableBeanFactory beans) {
        List<JobMethod> found = new ArrayList<>();
        BeanMethods.forEach(beans, QuorateJob.class,
                method -> AnnotatedElementUtils.findMergedAnnotation(method, QuorateJob.class),
                (name, method, job) -> found.add(new JobMethod(beans.getBean(name), method, job)));
        return found;
    }

    void addTo(QuorateWorker.Builder worker, ConfigurableApplicationContext context) {
        try {
            Definition definition = new Definition(annotation, new Placeholders(context)::resolve);
            Job job = definition.job();
            if (annotation.declare()) {
                worker.job(job, handler());
            } else {
                worker.handler(job.name(), handler());
            }
            if (isAlsoScheduled(context)) {
                objectToScheduled(annotation.declare() && definition.hasTrigger());
            }
        } catch (IllegalArgumentException | IllegalStateException e) {
            throw new IllegalStateException("@QuorateJob on " + BeanMethods.place(method) + ": " + e.getMessage(), e);
        }
    }

    private boolean isAlsoScheduled(ConfigurableApplicationContext context) {
        Set<Scheduled> schedules = ScheduledMethod.annotations(method);
        StringValueResolver resolver = new EmbeddedValueResolver(context.getBeanFactory());
        return schedules != null && context.getBeanNamesForType(ScheduledAnnotationBeanPostProcessor.class).length > 0
                && !schedules.stream().allMatch(each -> ScheduledMethod.isDisabled(each, resolver));
    }

    /** A job with no trigger here may only be a way to run the method by hand. */
    private void objectToScheduled(boolean hasTrigger) {
        if (hasTrigger) {
            throw new IllegalArgumentException("the method is also @Scheduled, so both would run it; remove one");
        }
        Logger.getLogger("io.quorate").warning(
                BeanMethods.place(method) + " has @QuorateJob, and its @Scheduled goes on running it as well");
    }

    private JobHandler handler() {
        boolean takesContext = Arrays.equals(method.getParameterTypes(), new Class<?>[] {JobContext.class});
        if (!takesContext && method.getParameterCount() > 0) {
            throw new IllegalArgumentException("the method must take nothing, or one JobContext");
        }
        if (method.getReturnType() != void.class && !isResult(method.getReturnType())) {
            throw new IllegalArgumentException("the method must be void, or return a map, a collection, an array,"
                    + " a string or a number: it fails by throwing, not by its result");
        }
        AdvisedMethod advised = new AdvisedMethod(bean, method);
        if (advised.isAsyncOutOfReach()) {
            throw new IllegalArgumentException("its @Async is off, woven by AspectJ or on a scoped bean; remove it,"
                    + " since an attempt has a thread of its own already");
        }
        if (Modifier.isFinal(method.getModifiers()) && AopUtils.isCglibProxy(bean)) {
            throw new IllegalArgumentException("the method cannot be final, since the bean is behind a proxy");
        }
        Method callable = AopUtils.selectInvocableMethod(method, bean.getClass());
        ReflectionUtils.makeAccessible(callable);
        return advised.awaited(context -> {
            try {
                Object result = callable.invoke(bean, takesContext ? new Object[] {context} : new Object[0]);
                if (result != null) {
                    context.setResult(result);
                }
            } catch (InvocationTargetException e) {
                ReflectionUtils.rethrowException(e.getCause());
            }
        });
    }

    /** A future, a status object or a boolean would look as if it decided the attempt's outcome, which it cannot. */
    private static boolean isResult(Class<?> type) {
        return type.isArray() || Stream.of(Map.class, Collection.class, CharSequence.class, Number.class)
                .anyMatch(kind -> ClassUtils.isAssignable(kind, type));
    }
}
