package io.quorate.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Leaves a {@code @Scheduled} method, or all those of a class, to Spring, which runs it on every instance. Use it for
 * work on the instance's own memory, such as refreshing a cache. It matters only with {@code quorate.scheduled=true}.
 */
@Documented
@Target({ElementType.METHOD, ElementType.TYPE})
@Retention(RetentionPolicy.RUNTIME)
public @interface EveryInstance {}
