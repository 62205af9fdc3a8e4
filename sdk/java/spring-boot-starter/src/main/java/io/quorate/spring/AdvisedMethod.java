package io.quorate.spring;

import io.quorate.JobHandler;
import java.lang.reflect.Method;
import java.util.Optional;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.Advisor;
import org.springframework.aop.PointcutAdvisor;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.interceptor.AsyncExecutionInterceptor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.NameMatchMethodPointcutAdvisor;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.scheduling.annotation.Async;

/**
 * Follows an attempt's call of a bean's method through the bean's proxy. It learns whether the call reached the method,
 * and how it ended on the executor of {@code @Async}. For that it adds advice just before and after Spring's advice for
 * {@code @Async}, and last of all. The application's own calls pass through untouched.
 */
final class AdvisedMethod {
    private static final String SHEDLOCK = "net.javacrumbs.shedlock.spring.annotation.SchedulerLock";

    private final Method method;
    private final Class<?> type;
    private final ThreadLocal<Call> starting = new ThreadLocal<>();
    /** The call's key among an invocation's attributes, which go with it to the executor. */
    private final String key = Call.class.getName() + System.identityHashCode(this);
    private final boolean async;

    /** One attempt's call. */
    private static final class Call {
        volatile boolean entered;
        volatile boolean reached;
        /** Advice that gives a value in the method's place, as a cache does, has not skipped the work. */
        volatile boolean answered;
        volatile AsyncCall handedOff;
    }

    AdvisedMethod(Object bean, Method method) {
        this.type = AopProxyUtils.ultimateTargetClass(bean);
        this.method = AopUtils.getMostSpecificMethod(method, type);
        Object proxy = bean;
        while (proxy instanceof Advised && asyncPosition((Advised) proxy) < 0) {
            proxy = AopProxyUtils.getSingletonTarget(proxy);
        }
        async = proxy instanceof Advised;
        if (async) {
            if (((Advised) proxy).isFrozen()) {
                throw new IllegalArgumentException("the proxy of " + type.getName() + " is frozen, so a run cannot tell"
                        + " how its @Async method ends; remove @Async, or do not freeze the proxy");
            }
            advise((Advised) proxy);
        } else if (bean instanceof Advised && !((Advised) bean).isFrozen()) {
            advise((Advised) bean);
        }
    }

    /** Whether the proxy hands its calls to an executor. */
    boolean isAsync() {
        return async;
    }

    /** It has {@code @Async}, but the advice for that is off, woven in, or behind a scoped proxy. */
    boolean isAsyncOutOfReach() {
        return !async && (AnnotatedElementUtils.hasAnnotation(method, Async.class)
                || AnnotatedElementUtils.hasAnnotation(type, Async.class));
    }

    /** Makes a handler that calls the method last as long as the method does, and fail if it fails. */
    JobHandler awaited(JobHandler caller) {
        return context -> {
            Call call = new Call();
            starting.set(call);
            try {
                caller.handle(context);
            } finally {
                starting.remove();
            }
            if (call.handedOff != null) {
                call.handedOff.await();
            }
            if (call.entered && !call.reached && !call.answered) {
                context.skip(whySkipped());
            }
        };
    }

    private String whySkipped() {
        return MergedAnnotations.from(method).isPresent(SHEDLOCK)
                ? "ShedLock's lock is held elsewhere, or by lockAtLeastFor"
                : "advice on the bean returned without calling " + BeanMethods.place(method);
    }

    private int asyncPosition(Advised proxy) {
        Advisor[] advisors = proxy.getAdvisors();
        for (int i = 0; i < advisors.length; i++) {
            if (advisors[i].getAdvice() instanceof AsyncExecutionInterceptor && appliesHere(advisors[i])) {
                return i;
            }
        }
        return -1;
    }

    private boolean appliesHere(Advisor advisor) {
        return !(advisor instanceof PointcutAdvisor)
                || ((PointcutAdvisor) advisor).getPointcut().getMethodMatcher().matches(method, type);
    }

    private void advise(Advised proxy) {
        int position = Math.max(0, asyncPosition(proxy));
        proxy.addAdvisor(advisor(this::reach));
        if (async) {
            proxy.addAdvisor(position + 1, advisor(this::runOnExecutor));
        }
        proxy.addAdvisor(position, advisor(this::enter));
    }

    private Advisor advisor(MethodInterceptor advice) {
        NameMatchMethodPointcutAdvisor advisor = new NameMatchMethodPointcutAdvisor(advice);
        advisor.setMappedName(method.getName());
        return advisor;
    }

    private Object enter(MethodInvocation invocation) throws Throwable {
        Call call = starting.get();
        if (call == null) {
            return invocation.proceed();
        }
        // If the method calls itself through the proxy, that is the application's own call.
        starting.remove();
        call.entered = true;
        call.handedOff = async ? new AsyncCall(invocation) : null;
        ((ProxyMethodInvocation) invocation).setUserAttribute(key, call);
        Object value = invocation.proceed();
        // ShedLock gives an empty Optional for a call that it skips, and @Async gives a future for every call.
        call.answered = !async && value != null && !Optional.empty().equals(value);
        return value;
    }

    private Object runOnExecutor(MethodInvocation invocation) throws Throwable {
        Call call = callOf(invocation);
        return call == null ? invocation.proceed() : call.handedOff.run(invocation);
    }

    private Object reach(MethodInvocation invocation) throws Throwable {
        Call call = callOf(invocation);
        if (call != null) {
            call.reached = true;
        }
        return invocation.proceed();
    }

    private Call callOf(MethodInvocation invocation) {
        return (Call) ((ProxyMethodInvocation) invocation).getUserAttribute(key);
    }
}
