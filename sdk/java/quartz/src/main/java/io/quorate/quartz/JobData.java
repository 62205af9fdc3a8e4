package io.quorate.quartz;

import java.util.Arrays;
import java.util.Collection;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** The part of a firing's data that tells its work from that of other jobs of its class. */
final class JobData {
    private JobData() {}

    /** Other objects than plain values and lists of them count for nothing, as their text may differ by process. */
    static Map<String, String> comparable(Map<String, Object> data) {
        Map<String, String> texts = new TreeMap<>();
        data.forEach((key, value) -> texts.put(key, text(value)));
        texts.values().removeIf(String::isEmpty);
        return texts;
    }

    private static String text(Object value) {
        if (value instanceof Object[]) {
            return text(Arrays.asList((Object[]) value));
        }
        if (value instanceof Collection) {
            // A set's order may differ by process too.
            return ((Collection<?>) value).stream().map(JobData::text).filter(text -> !text.isEmpty()).sorted()
                    .collect(Collectors.joining(","));
        }
        boolean plain = value instanceof CharSequence || value instanceof Number || value instanceof Boolean
                || value instanceof Character || value instanceof Enum;
        return plain ? value.toString() : "";
    }
}
