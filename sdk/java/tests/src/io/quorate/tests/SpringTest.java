package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.AttemptListener;
import io.quorate.JobContext;
import io.quorate.Missed;
import io.quorate.Outcome;
import io.quorate.Overlap;
import io.quorate.Placement;
import io.quorate.QuorateClient;
import io.quorate.Run;
import io.quorate.Trigger;
import io.quorate.When;
import io.quorate.spring.QuorateJob;
import io.quorate.spring.QuorateJobs;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.aopalliance.intercept.MethodInterceptor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.framework.autoproxy.BeanNameAutoProxyCreator;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.env.SimpleCommandLinePropertySource;

/** The starter, under whichever Spring Boot is on the class path. */
class SpringTest extends OneNodeWithSpring {
    static class Ticker {
        final BlockingQueue<JobContext> contexts = new LinkedBlockingQueue<>();

        @QuorateJob(name = "${spring.application.name}", every = "${every:1h}", selector = "zone=${zone:a}")
        void tick(JobContext context) {
            contexts.add(context);
        }
    }

    static class Everything {
        @QuorateJob(name = "everything", description = "all", cron = "0 0 9 ? * 2", dialect = "spring",
                timezone = "Asia/Shanghai", jitter = "1m", shardParams = {"a", "b"}, param = "p",
                placement = Placement.LEAST_BUSY, perWorker = 1, overlap = Overlap.SKIP, grace = "1h30m",
                missed = Missed.ALL, retries = 2, backoff = "500MS", timeout = "PT2M", failover = true, lease = "20s",
                concurrency = 5, rate = 6, paused = true)
        void run() {}

        @QuorateJob(name = "undeclared", declare = false)
        void serve() {}
    }

    static class Slow implements AutoCloseable, AttemptListener {
        final BlockingQueue<String> events = new LinkedBlockingQueue<>();
        final Semaphore gate = new Semaphore(0);

        @QuorateJob(name = "slow")
        void work() throws InterruptedException {
            events.add("start");
            gate.acquire();
        }

        @Override
        public void onComplete(JobContext context, Outcome outcome) {
            events.add(outcome.toString());
        }

        @Override
        public void close() {
            events.add("closed");
        }
    }

    static class Failing implements Runnable {
        @Override
        @QuorateJob(name = "advised")
        public void run() {
            throw new IllegalStateException("out of stock");
        }
    }

    static class Guarded {
        @QuorateJob(name = "barred")
        void barred() {}

        @QuorateJob(name = "cached")
        String cached() {
            return "fresh";
        }
    }

    static class WithResult {
        @QuorateJob(name = "a")
        Future<?> run() {
            return new CompletableFuture<>();
        }
    }

    static class WithVerdict {
        @QuorateJob(name = "a")
        boolean run() {
            return false;
        }
    }

    static class Pipeline {
        final BlockingQueue<String> reports = new LinkedBlockingQueue<>();

        @QuorateJob(name = "merchants")
        List<String> merchants() {
            return Arrays.asList("a", "bb");
        }

        @QuorateJob(name = "invoice", after = "merchants", shardsFrom = "merchants")
        int invoice(JobContext context) {
            return context.shardParam().length();
        }

        @QuorateJob(name = "report", after = "invoice", when = When.FINISHED, timezone = "Asia/Shanghai")
        void report(JobContext context) {
            reports.add(context.date() + " " + context.inputs().get("invoice").resultsJson());
        }
    }

    static class TwoTriggers {
        @QuorateJob(name = "a", cron = "@daily", every = "1s")
        void run() {}
    }

    @Test
    void adviceThatLeavesTheMethodOutSkipsTheRunUnlessItGivesAValue() throws InterruptedException {
        AnnotationConfigApplicationContext context = unstarted("guarded", with(), Plain.class);
        ProxyFactory proxy = new ProxyFactory(new Guarded());
        proxy.addAdvice((MethodInterceptor) call -> call.getMethod().getName().equals("cached") ? "kept" : null);
        context.registerBean(Guarded.class, () -> (Guarded) proxy.getProxy());
        context.refresh();
        try (ConfigurableApplicationContext started = ready(context)) {
            assertEquals("declined", finished(client.trigger("barred")).reason());
            assertEquals(Run.State.SUCCEEDED, finished(client.trigger("cached")).state());
            assertTrue(started.isRunning());
        }
    }

    @Test
    void itStartsWhileTheClusterIsDownAndFindsLazyBeans(@TempDir Path folder) throws Exception {
        try (Cluster late = new Cluster(folder, 1).start()) {
            String lateToken = late.token("app");
            late.kill(0);
            try (ConfigurableApplicationContext context = new SpringApplicationBuilder(Boot.class, Ticker.class).run(
                    arguments(late.servers(), lateToken, "late", "every=1s", "spring.main.lazy-initialization=true"))) {
                assertFalse(context.getBean(QuorateJobs.class).awaitReady(Duration.ofMillis(100)));
                late.start();
                assertEquals("late", Cluster.next(context.getBean(Ticker.class).contexts).job());
                assertTrue(context.getBean(QuorateClient.class).getJob("late").isPresent());
            }
        }
    }

    @Test
    void everyAttributeReachesTheCluster() throws InterruptedException {
        ready(boot(Everything.class, "all", "quorate.server=", "quorate.server[0]=" + cluster.servers())).close();
        assertFields("everything",
                "{description: all, cron: '0 0 9 ? * 2', dialect: spring, timezone: 'Asia/Shanghai',"
                + " jitter: '1m', shards: [a, b], handler: {group: all, name: everything, param: p}, per_worker: 1,"
                + " placement: 'least-busy', overlap: skip, grace: '1h30m', missed: all, retries: 2, backoff: '500ms',"
                + " timeout: '2m', failover: true, lease: '20s', concurrency: 5, rate: 6, paused: true}");
        assertFalse(client.getJob("undeclared").isPresent());
    }

    @Test
    void whatAMethodReturnsReachesTheNextStepOfItsRound() throws InterruptedException {
        try (ConfigurableApplicationContext context = ready(boot(Pipeline.class, "pipeline"))) {
            Run first = client.trigger(Trigger.of("report").at(Instant.parse("2024-03-04T18:00:00Z")).round());
            assertEquals("2024-03-05 [1,2]", Cluster.next(context.getBean(Pipeline.class).reports));
            assertEquals(Arrays.asList("a", "bb"), client.getResults(first.id()).get().result());
        }
    }

    @Test
    void aRollingDeployNeitherFlipsAJobNorResumesIt() throws InterruptedException {
        ConfigurableApplicationContext old = ready(boot(Ticker.class, "rolling", "every=1h"));
        client.pause("rolling");
        ConfigurableApplicationContext newer = ready(boot(Ticker.class, "rolling", "every=2h"));
        long revision = client.getJob("rolling").get().revision();
        old.close();
        ready(boot(Ticker.class, "rolling", "every=1h")).close();
        assertEquals("2h", fields("rolling").get("every").getAsString());
        assertEquals(revision, client.getJob("rolling").get().revision());
        assertTrue(client.getJob("rolling").get().isPaused());
        newer.close();
    }

    @Test
    void closingDrainsBeforeBeansAreClosedAndLeaves() throws InterruptedException {
        ConfigurableApplicationContext context =
                ready(boot(Slow.class, "slow", "quorate.name=one", "quorate.drain=2m"));
        Slow slow = context.getBean(Slow.class);
        Run run = client.trigger("slow");
        assertEquals("start", Cluster.next(slow.events));
        CompletableFuture<Void> closing = CompletableFuture.runAsync(context::close);
        Cluster.await("the drain", () -> !cluster.hasWorkerUp("one"));
        assertFalse(closing.isDone());
        slow.gate.release();
        closing.join();
        assertEquals("[succeeded, closed]", slow.events.toString());
        assertEquals(Run.State.SUCCEEDED, client.getRun(run.id()).get().state());
        assertFalse(cluster.command("workers", "--json").contains("draining"));
    }

    @Test
    void plainSpringCallsAJobThroughItsProxy() throws InterruptedException {
        AtomicInteger advised = new AtomicInteger();
        for (boolean subclass : new boolean[] {false, true}) {
            try (AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext()) {
                context.getEnvironment().getPropertySources().addFirst(
                        new SimpleCommandLinePropertySource(arguments(cluster.servers(), token, "plain")));
                BeanNameAutoProxyCreator proxies = new BeanNameAutoProxyCreator();
                proxies.setBeanNames("failing");
                proxies.setInterceptorNames("advice");
                proxies.setProxyTargetClass(subclass);
                context.registerBean(BeanNameAutoProxyCreator.class, () -> proxies);
                context.registerBean("advice", MethodInterceptor.class, () -> call -> {
                    advised.incrementAndGet();
                    return call.proceed();
                });
                context.registerBean("failing", Failing.class);
                context.register(Plain.class);
                context.refresh();
                ready(context);
                Run run = finished(client.trigger("advised"));
                assertEquals(Run.State.FAILED, run.state());
                assertTrue(run.toJson().contains("Failed: java.lang.IllegalStateException: out of stock"));
                assertEquals(1, advised.getAndSet(0));
            }
        }
    }

    @Test
    void turnedOffItNeedsNoCluster() throws InterruptedException {
        try (ConfigurableApplicationContext context =
                boot(Ticker.class, "off", "quorate.enabled=false", "quorate.server=")) {
            assertFalse(context.getBean(QuorateJobs.class).awaitReady(Cluster.PATIENCE));
        }
    }

    @Test
    void aMistakeStopsTheStartAndIsNamed() {
        refused("WithResult.run: the method must be void", WithResult.class);
        refused("WithVerdict.run: the method must be void", WithVerdict.class);
        refused("TwoTriggers.run: a job has one trigger, and this has cron and every", TwoTriggers.class);
        refused("Ticker.tick: every: \"5\" is not a duration", Ticker.class, "every=5");
        refused("quorate.server is not set", Ticker.class, "quorate.server=");
        refused("quorate.slot is not a property", Ticker.class, "quorate.slot=3");
        refused("quorate.slots: \"many\" is not a whole number", Ticker.class, "quorate.slots=many");
        refused("quorate.ca: cannot use missing.pem", Ticker.class, "quorate.ca=missing.pem");
    }

    private void refused(String message, Class<?> bean, String... more) {
        assertStops(message, () -> plain("mistake", more, bean));
    }
}
