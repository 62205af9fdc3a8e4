package io.quorate.spring;

import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.util.Collections;
import java.util.Map;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.springframework.aop.framework.autoproxy.AutoProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.MethodIntrospector.MetadataLookup;
import org.springframework.core.annotation.AnnotationUtils;

/** Finds annotated methods by the beans' types, so that lazy beans are found too, and none is made. */
final class BeanMethods {
    /** Takes a bean's name, one of its methods, and what the lookup found on that. */
    interface Visitor<T> {
        void visit(String bean, Method method, T found);
    }

    private BeanMethods() {}

    static <T> void forEach(ConfigurableListableBeanFactory beans, Class<? extends Annotation> annotation,
            MetadataLookup<T> lookup, Visitor<T> visitor) {
        for (String name : beans.getBeanNamesForType(Object.class)) {
            Class<?> type = ScopedProxyUtils.isScopedTarget(name) ? null : typeOf(beans, name);
            if (type != null && AnnotationUtils.isCandidateClass(type, annotation)) {
                select(type, lookup).forEach((method, found) -> visitor.visit(name, method, found));
            }
        }
    }

    static Class<?> typeOf(ConfigurableListableBeanFactory beans, String name) {
        return AutoProxyUtils.determineTargetClass(
                beans, isScopedProxy(beans, name) ? ScopedProxyUtils.getTargetBeanName(name) : name);
    }

    static boolean isScopedProxy(ConfigurableListableBeanFactory beans, String name) {
        return beans.containsBean(ScopedProxyUtils.getTargetBeanName(name));
    }

    /** How messages name a method. */
    static String place(Method method) {
        return method.getDeclaringClass().getName() + "." + method.getName();
    }

    private static <T> Map<Method, T> select(Class<?> type, MetadataLookup<T> lookup) {
        try {
            return MethodIntrospector.selectMethods(type, lookup);
        } catch (IllegalStateException e) {
            // Libraries have beans whose methods name optional classes. Spring's own scans pass over them too.
            Logger.getLogger("io.quorate").log(Level.FINE, "Cannot look for jobs in " + type, e);
            return Collections.emptyMap();
        }
    }
}
