package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import io.quorate.Job;
import io.quorate.JobContext;
import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import io.quorate.Run;
import io.quorate.spring.QuorateJob;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.ZoneId;
import java.util.Arrays;
import java.util.TimeZone;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.slf4j.LoggerFactory;
import org.slf4j.MDC;
import org.springframework.beans.factory.xml.XmlBeanDefinitionReader;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.io.FileSystemResource;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;

/** What a team sees of the starter: logs, metrics, health, and the mistakes that it points out. */
class SpringOperationsTest extends OneNodeWithSpring {
    static class Chatty {
        final BlockingQueue<String> seen = new LinkedBlockingQueue<>();

        @QuorateJob(name = "${spring.application.name}", shards = 2)
        void run(JobContext context) throws InterruptedException {
            org.slf4j.Logger log = LoggerFactory.getLogger("shop.Orders");
            seen.add(MDC.get("quorate.job") + " " + MDC.get("quorate.run") + " " + MDC.get("quorate.attempt"));
            log.info("订单 {} of 100%", MDC.get("quorate.shard"));
            log.trace("below the level");
            log.warn("slow", new IOException("the bank is busy"));
            Thread stranger = new Thread(() -> log.info("from another thread"));
            stranger.start();
            stranger.join();
            if (context.payload() != null) {
                throw new IllegalStateException("out of stock");
            }
        }
    }

    static class Ticking {
        @QuorateJob(name = "ticking", every = "100ms")
        void run() {}
    }

    static class Mixed {
        @QuorateJob(name = "${prefix}-a-child", after = "${prefix}-parent")
        void child() {}

        @QuorateJob(name = "${prefix}-cron", cron = "${cron:@daily}", timezone = "UTC")
        void cron() {}

        @QuorateJob(name = "${name:${prefix}-name}")
        void name() {}

        @QuorateJob(name = "${prefix}-parent")
        void parent() {}
    }

    @EnableScheduling
    static class Both {
        @Scheduled(cron = "${old:@daily}")
        @QuorateJob(name = "both", cron = "${new:@daily}", timezone = "UTC")
        void run() {}
    }

    static class Unzoned {
        @QuorateJob(name = "${spring.application.name}", cron = "${cron:0 1 * * *}")
        void run() {}
    }

    static class Unresolved {
        @QuorateJob(name = "unresolved", param = "${missing}")
        void run() {}
    }

    static class OwnClient {
        @Bean
        QuorateClient quorateClient() {
            return new QuorateClient(QuorateCluster.of("unused.invalid", "never-used"));
        }
    }

    static class OwnName {
        @Bean
        String quorateClient() {
            return "the application's own";
        }
    }

    /** The indicator's interface differs between versions of Spring Boot, and its answer's text does not. */
    private static String health(ConfigurableApplicationContext context) {
        Object indicator = context.getBean("quorateHealthIndicator");
        try {
            return indicator.getClass().getInterfaces()[0].getMethod("health").invoke(indicator).toString();
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    @Test
    void linesReachTheirOwnAttemptAndAttemptsAreTimed() throws InterruptedException {
        try (ConfigurableApplicationContext context = ready(new SpringApplicationBuilder(Boot.class, Chatty.class,
                Ticking.class).run(arguments(cluster.servers(), token, "chatty")))) {
            Run run = finished(client.trigger("chatty"));
            assertEquals("chatty " + run.id() + " 1", Cluster.next(context.getBean(Chatty.class).seen));
            Cluster.await("the log", () -> logs(run, 1).contains("订单"));
            String log = logs(run, 1);
            assertTrue(log.contains("订单 1 of 100%\n"), log);
            assertTrue(log.contains("slow\n") && log.contains("java.io.IOException: the bank is busy"), log);
            for (String absent : Arrays.asList("订单 0", "below the level", "from another thread")) {
                assertFalse(log.contains(absent), log);
            }
            Run failed = finished(client.trigger("chatty", "fail"));
            Cluster.await("the log", () -> logs(failed, 0).contains("订单"));
            Cluster.await("its end", () -> logs(failed, 0).endsWith("out of stock"));
            assertEquals(3, logs(failed, 0).split("out of stock", -1).length, "the trace, and the summary");

            MeterRegistry meters = context.getBean(MeterRegistry.class);
            for (String outcome : Arrays.asList("succeeded", "error")) {
                Timer timer = meters.get("quorate.attempts").tags("name", "chatty", "outcome", outcome).timer();
                assertEquals(2, timer.count());
            }
            Cluster.await("a due time", () -> meters.find("quorate.lateness").tag("name", "ticking").timer() != null);
            assertNull(meters.find("quorate.lateness").tag("name", "chatty").timer());
            assertTrue(health(context).startsWith("UP"), health(context));
        }
    }

    private String logs(Run run, int shard) {
        return cluster.command("logs", run.id(), "--shard", Integer.toString(shard));
    }

    @Test
    void linesAreMaskedAndFilteredAsInTheApplicationsOwnLog(@TempDir Path folder) throws Exception {
        String logback = "<configuration><appender name='out' class='ch.qos.logback.core.ConsoleAppender'>"
                + "<filter class='ch.qos.logback.classic.filter.LevelFilter'><level>WARN</level><onMatch>DENY</onMatch>"
                + "</filter><encoder><pattern>%replace(%msg){'100','***'}%n</pattern></encoder></appender>"
                + "<appender name='later' class='ch.qos.logback.classic.AsyncAppender'><appender-ref ref='out'/>"
                + "</appender><root level='INFO'><appender-ref ref='later'/></root></configuration>";
        String log4j = "<Configuration><Appenders><Console name='out'>"
                + "<ThresholdFilter level='WARN' onMatch='DENY' onMismatch='NEUTRAL'/>"
                + "<PatternLayout pattern='%replace{%msg}{100}{***}%n'/></Console>"
                + "<Async name='later'><AppenderRef ref='out'/></Async></Appenders>"
                + "<Loggers><Root level='INFO'><AppenderRef ref='later'/></Root></Loggers></Configuration>";
        Path file = Files.write(folder.resolve("logging.xml"), Arrays.asList(isLogback() ? logback : log4j));
        ConfigurableApplicationContext context = ready(boot(Chatty.class, "masked", "logging.config=" + file));
        Run run = finished(client.trigger("masked"));
        context.close();
        assertEquals("订单 1 of ***%", logs(run, 1));
    }

    private static boolean isLogback() {
        return LoggerFactory.getILoggerFactory().getClass().getName().contains("logback");
    }

    @Test
    void theCopyCostsTheApplicationsLogNoneOfItsBurst(@TempDir Path folder) throws Exception {
        assumeFalse(isLogback(), "Logback comes with no such filter");
        Path own = folder.resolve("own.log");
        Path file = Files.write(folder.resolve("logging.xml"), Arrays.asList(
                "<Configuration><Appenders><File name='out' fileName='" + own + "'>",
                "<BurstFilter level='WARN' rate='0.001' maxBurst='6'/>",
                "<PatternLayout pattern='%level%n' alwaysWriteExceptions='false'/></File></Appenders>",
                "<Loggers><Logger name='shop' level='INFO'><AppenderRef ref='out'/></Logger>",
                "<Root level='INFO'/></Loggers></Configuration>"));
        ConfigurableApplicationContext context = ready(boot(Chatty.class, "burst", "logging.config=" + file));
        Run run = finished(client.trigger("burst"));
        context.close();
        assertEquals(6, Files.readAllLines(own).size());
        assertEquals("INFO\nWARN", logs(run, 1));
    }

    @Test
    void linesCanBeKeptFromTheCluster() throws InterruptedException {
        try (ConfigurableApplicationContext context = ready(plain("quiet", with("quorate.logs=false"), Chatty.class))) {
            Run run = finished(client.trigger("quiet"));
            assertEquals("quiet " + run.id() + " 1", Cluster.next(context.getBean(Chatty.class).seen));
            assertEquals("", logs(run, 0));
        }
    }

    @Test
    void aRefusalStopsTheStartAndNamesEachBadJob() {
        client.createJob(Job.named("taken").handler("another-service", "taken"));
        String all = assertStops("job \"now-cron\": cron: \"0 0 9 ? * 1-5\" is ambiguous", () -> plain("now",
                with("prefix=now", "cron=0 0 9 ? * 1-5", "name=taken", "quorate.name=refused"), Mixed.class));
        assertTrue(all.contains("job \"taken\": job \"taken\" exists"), all);
        assertFalse(all.contains("now-a-child"), all);
        assertFalse(cluster.hasWorkerUp("refused"));
        assertStops("refuses the worker", () -> plain("now", with("prefix=now", "quorate.token=wrong"), Mixed.class));
    }

    @Test
    void aRefusalAfterAnOutageTurnsHealthDownAndCostsNoOtherJob(@TempDir Path folder) throws IOException {
        try (Cluster late = new Cluster(folder, 1).start()) {
            String lateToken = late.token("app");
            late.kill(0);
            try (ConfigurableApplicationContext context = plain("late", with("prefix=late", "cron=0 0 9 ? * 1-5",
                    "quorate.server=" + late.servers(), "quorate.token=" + lateToken), Mixed.class)) {
                assertTrue(health(context).startsWith("UNKNOWN"), health(context));
                late.start();
                Cluster.await("the refusal", () -> health(context).startsWith("DOWN"));
                assertTrue(health(context).contains("job \"late-cron\""), health(context));
                QuorateClient own = context.getBean(QuorateClient.class);
                assertEquals(Run.State.SUCCEEDED, Cluster.finished(own, own.trigger("late-a-child")).state());
                assertTrue(own.getJob("late-name").isPresent());
            }
        }
    }

    @EnableScheduling
    static class Renamed {
        @Scheduled(cron = "@yearly")
        void run() {}
    }

    @Test
    void healthNamesAJobForAsLongAsItWaits() throws InterruptedException {
        QuorateWorker old = ready(QuorateWorker.builder(app, "held")
                .job(Job.named("held.gone").description("@Scheduled in held: Gone.run"), attempt -> {}));
        try (ConfigurableApplicationContext context = plain("held", with("quorate.scheduled=true"), Renamed.class)) {
            Cluster.await("the wait", () -> health(context).contains("waits for [held.gone]"));
            assertTrue(health(context).startsWith("UNKNOWN"), health(context));
            old.close();
            Cluster.await("its end", () -> health(context).startsWith("UP"));
        }
    }

    @Test
    void twoSchedulesOnOneMethodStopTheStartUnlessOneIsOff() throws InterruptedException {
        assertStops("Both.run: the method is also @Scheduled", () -> plain("both", with(), Both.class));
        try (Warnings warnings = new Warnings()) {
            ready(plain("both", with("old=-"), Both.class)).close();
            assertFalse(warnings.have("Both.run"));
            ready(plain("both", with("new=-"), Both.class)).close();
            assertTrue(warnings.have("Both.run has @QuorateJob, and its @Scheduled goes on"));
        }
    }

    @Test
    void aJvmInAnotherZoneThanTheClusterIsWarned() throws InterruptedException {
        TimeZone usual = TimeZone.getDefault();
        try (Warnings warnings = new Warnings()) {
            TimeZone.setDefault(TimeZone.getTimeZone("Pacific/Chatham"));
            ready(plain("far", with(), Unzoned.class)).close();
            assertTrue(warnings.have("[far] name no timezone"));
            TimeZone.setDefault(TimeZone.getTimeZone(ZoneId.of(fields("far").get("timezone").getAsString())));
            ready(plain("near", with(), Unzoned.class)).close();
            assertFalse(warnings.have("[near]"));
        } finally {
            TimeZone.setDefault(usual);
        }
    }

    @Test
    void aPropertyPlaceholderFileIsRead(@TempDir Path folder) throws IOException, InterruptedException {
        Path file = Files.write(folder.resolve("jobs.properties"), Arrays.asList("cron=0 5 * * *", "quorate.slots=3"));
        String schemas = "http://www.springframework.org/schema/";
        Path xml = Files.write(folder.resolve("beans.xml"), Arrays.asList(
                "<beans xmlns='" + schemas + "beans' xmlns:context='" + schemas + "context'>",
                // The mode is the schema's default, which is not filled in without validation.
                "<context:property-placeholder system-properties-mode='ENVIRONMENT'",
                "location='" + file.toUri() + "'/></beans>"));
        try (AnnotationConfigApplicationContext context = unstarted("xml", with("quorate.name=xml"), Unzoned.class)) {
            XmlBeanDefinitionReader reader = new XmlBeanDefinitionReader(context);
            reader.setValidating(false);
            reader.loadBeanDefinitions(new FileSystemResource(xml));
            context.refresh();
            ready(context);
            assertFields("xml", "{cron: '0 5 * * *'}");
            assertTrue(cluster.workersUp().stream().anyMatch(worker ->
                    worker.get("name").getAsString().equals("xml") && worker.get("slots").getAsInt() == 3));
        }
        assertStops("Could not resolve placeholder 'missing'", () -> plain("xml", with(), Unresolved.class));
    }

    @Test
    void theApplicationsOwnBeansComeFirst() {
        try (ConfigurableApplicationContext context = boot(OwnClient.class, "own")) {
            assertEquals(1, context.getBeansOfType(QuorateClient.class).size());
            assertEquals("quorateClient", context.getBeanFactory().getBeanDefinition("quorateClient")
                    .getFactoryMethodName());
        }
        try (ConfigurableApplicationContext context = plain("own", with(), OwnName.class)) {
            assertEquals("the application's own", context.getBean("quorateClient"));
            assertFalse(context.getBean(QuorateClient.class).getJob("none").isPresent());
        }
    }
}
