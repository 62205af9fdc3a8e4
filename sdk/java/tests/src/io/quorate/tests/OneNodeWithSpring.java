package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.quorate.spring.EnableQuorate;
import io.quorate.spring.QuorateJobs;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.junit.jupiter.api.function.Executable;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.env.SimpleCommandLinePropertySource;

/** Starts Spring applications on the shared node. */
abstract class OneNodeWithSpring extends OneNode {
    /** An application with no beans of its own. */
    @EnableAutoConfiguration
    static class Boot {}

    /** The same in plain Spring, which starts faster. */
    @EnableQuorate
    static class Plain {}

    /** Collects the SDK's warnings while it is open. */
    static final class Warnings extends Handler implements AutoCloseable {
        private final Logger logger = Logger.getLogger("io.quorate");
        private final List<String> messages = new CopyOnWriteArrayList<>();

        Warnings() {
            logger.addHandler(this);
        }

        boolean have(String text) {
            return messages.stream().anyMatch(message -> message.contains(text));
        }

        @Override
        public void publish(LogRecord record) {
            if (record.getLevel() == Level.WARNING) {
                messages.add(record.getMessage());
            }
        }

        @Override
        public void flush() {}

        @Override
        public void close() {
            logger.removeHandler(this);
        }
    }

    static String[] arguments(String servers, String token, String name, String... more) {
        Map<String, String> all = new HashMap<>();
        Stream.concat(Stream.of("quorate.server=" + servers, "quorate.token=" + token, "quorate.labels.zone=a",
                "spring.application.name=" + name, "spring.main.banner-mode=off"), Arrays.stream(more))
                .forEach(pair -> all.put(pair.split("=")[0], "--" + pair));
        return all.values().toArray(new String[0]);
    }

    static String[] with(String... properties) {
        return properties;
    }

    ConfigurableApplicationContext boot(Class<?> bean, String name, String... more) {
        return new SpringApplicationBuilder(Boot.class, bean).run(arguments(cluster.servers(), token, name, more));
    }

    ConfigurableApplicationContext plain(String name, String[] more, Class<?>... beans) {
        AnnotationConfigApplicationContext context = unstarted(name, more, beans);
        context.refresh();
        return context;
    }

    AnnotationConfigApplicationContext unstarted(String name, String[] more, Class<?>... beans) {
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
        context.getEnvironment().getPropertySources().addFirst(
                new SimpleCommandLinePropertySource(arguments(cluster.servers(), token, name, more)));
        context.register(Plain.class);
        context.register(beans);
        return context;
    }

    static ConfigurableApplicationContext ready(ConfigurableApplicationContext context) throws InterruptedException {
        assertTrue(context.getBean(QuorateJobs.class).awaitReady(Cluster.PATIENCE));
        return context;
    }

    JsonObject fields(String job) {
        return JsonParser.parseString(client.getJob(job).get().toJson()).getAsJsonObject();
    }

    void assertFields(String job, String expected) {
        JsonObject actual = fields(job);
        JsonParser.parseString(expected).getAsJsonObject().asMap()
                .forEach((field, value) -> assertEquals(value, actual.get(field), job + ": " + field));
    }

    /** Gives the messages of the failure and of its causes. */
    static String assertStops(String message, Executable start) {
        StringBuilder all = new StringBuilder();
        for (Throwable e = assertThrows(RuntimeException.class, start); e != null; e = e.getCause()) {
            all.append(e.getMessage()).append('\n');
        }
        assertTrue(all.toString().contains(message), all.toString());
        return all.toString();
    }
}
