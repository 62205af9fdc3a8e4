package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.quorate.spring.QuorateJobs;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Logger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.function.Executable;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;

/** Starts applications on a shared node, collects their remarks, and closes them after each test. */
abstract class ModuleFixture extends OneNode {
    private static final Logger LOG = Logger.getLogger("io.quorate");

    final Deque<AutoCloseable> opened = new ArrayDeque<>();
    private final List<String> remarks = new CopyOnWriteArrayList<>();

    /** Nothing but Spring Boot's auto-configuration, which finds the modules. */
    @EnableAutoConfiguration
    static class Stock {}

    @BeforeEach
    void collectRemarks() {
        remarks.clear();
        LOG.setFilter(record -> remarks.add(record.getMessage()));
    }

    /** The jobs of an earlier test would count as this one's old names. */
    @BeforeEach
    void deleteJobs() {
        client.jobs(null, 1000).forEach(job -> client.deleteJob(job.name()));
    }

    @AfterEach
    void closeAll() throws Exception {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }

    SpringApplicationBuilder application(Class<?>... beans) {
        return new SpringApplicationBuilder(Stock.class).sources(beans).registerShutdownHook(false).properties(
                "spring.application.name=shop", "spring.main.banner-mode=off", "quorate.server=" + cluster.servers(),
                "quorate.token=" + token,
                // H2 is there for one test, which makes its own data source.
                "spring.autoconfigure.exclude=org.springframework.boot.autoconfigure.jdbc.DataSourceAutoConfiguration");
    }

    /** Starts it, and waits until its jobs are declared. */
    ConfigurableApplicationContext start(SpringApplicationBuilder application) throws InterruptedException {
        ConfigurableApplicationContext context = application.run();
        opened.push(context);
        assertTrue(context.getBean(QuorateJobs.class).awaitReady(Cluster.PATIENCE));
        return context;
    }

    /** The job as the cluster has it. */
    JsonObject stored(String job) {
        return JsonParser.parseString(client.getJob(job).get().toJson()).getAsJsonObject();
    }

    String stored(String job, String field) {
        return String.valueOf(stored(job).get(field)).replace("\"", "");
    }

    boolean hasRemark(String text) {
        return remarks.stream().anyMatch(remark -> remark.contains(text));
    }

    void assertRemark(String text) {
        assertTrue(hasRemark(text), () -> text + " is not in " + remarks);
    }

    static void assertFails(String why, Executable action) {
        StringBuilder messages = new StringBuilder();
        for (Throwable e = assertThrows(Exception.class, action); e != null; e = e.getCause()) {
            messages.append(e.getMessage()).append('\n');
        }
        assertTrue(messages.indexOf(why) >= 0, () -> why + " is not in " + messages);
    }
}
