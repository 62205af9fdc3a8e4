package io.quorate.quartz;

import java.io.IOException;
import java.io.StringReader;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.Properties;
import org.quartz.JobDataMap;

/** The data of a run by hand, in the format of a properties file, so that it can be typed as {@code key=value}. */
final class Payload {
    private Payload() {}

    /** It is never empty, since the format starts with a comment. */
    static String write(JobDataMap data) {
        Properties properties = new Properties();
        for (Map.Entry<String, Object> entry : data.entrySet()) {
            if (!(entry.getValue() instanceof String)) {
                throw new IllegalArgumentException("its data may go to another instance, so \"" + entry.getKey()
                        + "\" must be a string; use JobDataMap.putAsString");
            }
            properties.put(entry.getKey(), entry.getValue());
        }
        StringWriter text = new StringWriter();
        try {
            properties.store(text, null);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return text.toString();
    }

    static JobDataMap read(String payload) throws IOException {
        if (payload.trim().startsWith("{")) {
            throw new IllegalArgumentException("the payload of a Quartz job is lines of key=value, not JSON");
        }
        Properties properties = new Properties();
        properties.load(new StringReader(payload));
        JobDataMap data = new JobDataMap();
        properties.stringPropertyNames().forEach(key -> data.put(key, properties.getProperty(key)));
        return data;
    }
}
