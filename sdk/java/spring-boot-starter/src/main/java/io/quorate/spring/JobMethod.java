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
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.springframework.aop.framework.autoproxy.AutoProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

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

    /** It goes by the beans' types, so that lazy beans are found too, and only those with a job are made. */
    static List<JobMethod> findAll(ConfigurableListableBeanFactory beans) {
        List<JobMethod> found = new ArrayList<>();
        for (String name : beans.getBeanNamesForType(Object.class)) {
            Class<?> type = ScopedProxyUtils.isScopedTarget(name) ? null : typeOf(beans, name);
            if (type == null || !AnnotationUtils.isCandidateClass(type, QuorateJob.class)) {
                continue;
            }
            annotated(type).forEach((method, job) -> found.add(new JobMethod(beans.getBean(name), method, job)));
        }
        return found;
    }

    private static Class<?> typeOf(ConfigurableListableBeanFactory beans, String name) {
        String target = ScopedProxyUtils.getTargetBeanName(name);
        return AutoProxyUtils.determineTargetClass(beans, beans.containsBean(target) ? target : name);
    }

    private static Map<Method, QuorateJob> annotated(Class<?> type) {
        MethodIntrospector.MetadataLookup<QuorateJob> lookup =
                method -> AnnotatedElementUtils.findMergedAnnotation(method, QuorateJob.class);
        try {
            return MethodIntrospector.selectMethods(type, lookup);
        } catch (IllegalStateException e) {
            // Libraries have beans whose methods name optional classes. Spring's own scans pass over them too.
            Logger.getLogger("io.quorate").log(Level.FINE, "Cannot look for jobs in " + type, e);
            return Collections.emptyMap();
        }
    }

    void addTo(QuorateWorker.Builder worker, UnaryOperator<String> placeholders) {
        try {
            Job job = new Definition(annotation, placeholders).job();
            if (annotation.declare()) {
                worker.job(job, handler());
            } else {
                worker.handler(job.name(), handler());
            }
        } catch (IllegalArgumentException | IllegalStateException e) {
            String place = method.getDeclaringClass().getName() + "." + method.getName();
            throw new IllegalStateException("@QuorateJob on " + place + ": " + e.getMessage(), e);
        }
    }

    private JobHandler handler() {
        boolean takesContext = Arrays.equals(method.getParameterTypes(), new Class<?>[] {JobContext.class});
        if (!takesContext && method.getParameterCount() > 0) {
            throw new IllegalArgumentException("the method must take nothing, or one JobContext");
        }
        // Each of these would be reported as a success before its work had been done.
        if (method.getReturnType() != void.class && !isResult(method.getReturnType())) {
            throw new IllegalArgumentException("the method must be void, or return a map, a collection, an array,"
                    + " a string or a number: it fails by throwing, not by its result");
        }
        if (AnnotatedElementUtils.hasAnnotation(method, Async.class)
                || AnnotatedElementUtils.hasAnnotation(AopUtils.getTargetClass(bean), Async.class)) {
            throw new IllegalArgumentException("the method cannot be @Async; it has a thread of its own already");
        }
        if (Modifier.isFinal(method.getModifiers()) && AopUtils.isCglibProxy(bean)) {
            throw new IllegalArgumentException("the method cannot be final, since the bean is behind a proxy");
        }
        Method callable = AopUtils.selectInvocableMethod(method, bean.getClass());
        ReflectionUtils.makeAccessible(callable);
        return context -> {
            try {
                Object result = callable.invoke(bean, takesContext ? new Object[] {context} : new Object[0]);
                if (result != null) {
                    context.setResult(result);
                }
            } catch (InvocationTargetException e) {
                ReflectionUtils.rethrowException(e.getCause());
            }
        };
    }

    /** A future, a status object or a boolean would look as if it decided the attempt's outcome, which it cannot. */
    private static boolean isResult(Class<?> type) {
        return type.isArray() || Stream.of(Map.class, Collection.class, CharSequence.class, Number.class)
                .anyMatch(kind -> ClassUtils.isAssignable(kind, type));
    }
}
