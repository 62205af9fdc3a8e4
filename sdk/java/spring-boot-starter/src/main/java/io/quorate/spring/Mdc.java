package io.quorate.spring;

import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.slf4j.MDC;
import org.springframework.util.ClassUtils;

/** Carries an attempt's part of SLF4J's MDC to another thread that does its work. Without SLF4J it does nothing. */
final class Mdc {
    private static final boolean PRESENT = ClassUtils.isPresent("org.slf4j.MDC", Mdc.class.getClassLoader());

    private Mdc() {}

    /** It is empty on a thread that works for no attempt. */
    static Map<String, String> copy() {
        if (!PRESENT || MDC.get(AttemptLogs.RUN) == null) {
            return Collections.emptyMap();
        }
        Map<String, String> entries = new HashMap<>(MDC.getCopyOfContextMap());
        entries.keySet().removeIf(key -> !key.startsWith("quorate."));
        return entries;
    }

    /** Gives what to {@link #restore} afterwards. */
    static Map<String, String> add(Map<String, String> entries) {
        Map<String, String> before = new HashMap<>();
        entries.forEach((key, value) -> {
            before.put(key, MDC.get(key));
            MDC.put(key, value);
        });
        return before;
    }

    static void restore(Map<String, String> before) {
        before.forEach((key, value) -> {
            if (value == null) {
                MDC.remove(key);
            } else {
                MDC.put(key, value);
            }
        });
    }
}
