package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import io.quorate.Run;
import io.quorate.spring.QuorateJob;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.spring.annotation.EnableSchedulerLock;
import net.javacrumbs.shedlock.spring.annotation.SchedulerLock;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.slf4j.LoggerFactory;
import org.slf4j.MDC;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.SpringVersion;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.AsyncAnnotationAdvisor;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Methods whose work goes on after they return, and calls that advice skips. */
class SpringAsyncTest extends OneNodeWithSpring {
    private static final boolean SPRING_5 = SpringVersion.getVersion().startsWith("5.");
    private static final BlockingQueue<String> EVENTS = new LinkedBlockingQueue<>();
    private static final BlockingQueue<Runnable> QUEUED = new LinkedBlockingQueue<>();
    private static final BlockingQueue<CompletableFuture<Void>> FUTURES = new LinkedBlockingQueue<>();
    private static final Semaphore GATE = new Semaphore(0);

    private ConfigurableApplicationContext context;

    @EnableScheduling
    @EnableAsync
    @EnableSchedulerLock(defaultLockAtMostFor = "PT1M")
    static class Setup {
        @Bean
        static LockProvider locks() {
            return lock -> {
                EVENTS.add("lock");
                return lock.getName().equals("taken") ? Optional.empty() : Optional.of(() -> EVENTS.add("unlock"));
            };
        }

        @Bean
        static Executor own() {
            return task -> new Thread(task, "own").start();
        }

        @Bean
        static Executor queue() {
            return QUEUED::add;
        }
    }

    @Component("work")
    static class Work {
        @Async("own")
        @Scheduled(cron = "@yearly")
        @SchedulerLock(name = "free")
        public void async() {
            EVENTS.add("on " + Thread.currentThread().getName());
            fail();
        }

        @Async("own")
        @QuorateJob(name = "annotated")
        public void annotated() {
            fail();
        }

        @Async("own")
        @Scheduled(cron = "@yearly")
        public Future<Void> asyncFuture() {
            return CompletableFuture.runAsync(Work::fail);
        }

        @Async("own")
        @Scheduled(cron = "@yearly")
        public void stubborn() {
            EVENTS.add("started");
            try {
                GATE.acquire();
            } catch (InterruptedException e) {
                EVENTS.add("interrupted");
                GATE.acquireUninterruptibly();
            }
        }

        @Async("queue")
        @Scheduled(cron = "@yearly")
        public void queued() {
            EVENTS.add("ran");
        }

        @Async("own")
        @Scheduled(fixedDelay = 86_400_000, initialDelay = 86_400_000)
        public void delayed() {}

        @Scheduled(cron = "@yearly")
        public Future<Void> future() {
            CompletableFuture<Void> future = new CompletableFuture<>();
            FUTURES.add(future);
            return future;
        }

        @Scheduled(cron = "@yearly")
        public Mono<Long> reactive() {
            return Mono.delay(Duration.ofMillis(50)).doOnNext(tick -> fail());
        }

        @Scheduled(fixedDelay = 86_400_000, initialDelay = 86_400_000)
        public Mono<Void> reactiveDelayed() {
            return Mono.empty();
        }

        @Scheduled(cron = "@yearly")
        public Mono<Object> endless() {
            return Mono.never().doOnSubscribe(to -> EVENTS.add("subscribed")).doOnCancel(() -> EVENTS.add("cancelled"));
        }

        @Scheduled(cron = "@yearly")
        @SchedulerLock(name = "taken")
        public void locked() {
            EVENTS.add("ran");
        }

        private static void fail() {
            LoggerFactory.getLogger(Work.class).warn("counting the stock");
            throw new IllegalStateException("out of stock");
        }
    }

    @EnableScheduling
    static class Scheduling {}

    static class Frozen {
        @Async
        @Scheduled(cron = "@yearly")
        public void run() {}
    }

    @BeforeAll
    void startApplication() throws InterruptedException {
        context = ready(new SpringApplicationBuilder(Boot.class, Setup.class, Work.class)
                .run(arguments(cluster.servers(), token, "app", "quorate.scheduled=true")));
    }

    @AfterAll
    void stopApplication() {
        context.close();
        Runnable task = () -> {};
        MDC.put("quorate.run", "1");
        Runnable scheduled = Schedulers.onSchedule(task);
        MDC.clear();
        assertSame(task, scheduled, "Reactor's hook outlives the context");
    }

    @BeforeEach
    void forgetEvents() {
        EVENTS.clear();
    }

    private String assertFails(Run started) {
        Run run = finished(started);
        assertEquals(Run.State.FAILED, run.state());
        String output = cluster.command("logs", run.id());
        assertTrue(output.contains("Failed: java.lang.IllegalStateException: out of stock"), output);
        return output;
    }

    @Test
    void anAsyncMethodKeepsItsExecutorAndItsAdviceAndFailsItsRun() {
        assertTrue(assertFails(client.trigger("app.work.async")).contains("counting the stock"));
        assertEquals("[lock, on own, unlock]", EVENTS.toString());
        assertTrue(assertFails(client.trigger("annotated")).contains("counting the stock"));
        assertFails(client.trigger("app.work.asyncFuture"));
    }

    @Test
    void aStopInterruptsAnAsyncMethodAndTheRunLastsUntilItReturns() throws InterruptedException {
        Run run = client.trigger("app.work.stubborn");
        assertEquals("started", Cluster.next(EVENTS));
        client.cancelRun(run.id());
        assertEquals("interrupted", Cluster.next(EVENTS));
        // This run's report comes after any that the stop has caused.
        finished(client.trigger("app.work.locked"));
        assertFalse(client.getRun(run.id()).get().isFinished());
        GATE.release();
        assertEquals(Run.State.CANCELLED, finished(run).state());
    }

    @Test
    void aCallThatWaitsForItsExecutorMayOverlapBeCancelledOrBeDropped() throws InterruptedException {
        Run cancelled = client.trigger("app.work.queued");
        Runnable first = Cluster.next(QUEUED);
        Run overlapping = client.trigger("app.work.queued");
        Cluster.next(QUEUED).run();
        assertEquals(Run.State.SUCCEEDED, finished(overlapping).state());
        client.cancelRun(cancelled.id());
        assertEquals(Run.State.CANCELLED, finished(cancelled).state());
        first.run();
        assertEquals("[ran]", EVENTS.toString());

        Run dropped = client.trigger("app.work.queued");
        Cluster.next(QUEUED);
        Cluster.await("the dropped call's end", () -> {
            System.gc();
            return client.getRun(dropped.id()).get().state() == Run.State.FAILED;
        });
    }

    @Test
    void aRunEndsWithTheFutureThatItsMethodReturns() throws InterruptedException {
        Run failing = client.trigger("app.work.future");
        Cluster.next(FUTURES).completeExceptionally(new IllegalStateException("out of stock"));
        assertFails(failing);
        Run cancelled = client.trigger("app.work.future");
        Future<Void> future = Cluster.next(FUTURES);
        client.cancelRun(cancelled.id());
        assertEquals(Run.State.CANCELLED, finished(cancelled).state());
        assertTrue(future.isCancelled());
    }

    @Test
    void aRunEndsWithItsSubscription() throws InterruptedException {
        assumeFalse(SPRING_5, "Spring 5 never subscribes");
        assertTrue(assertFails(client.trigger("app.work.reactive")).contains("counting the stock"));
        Run run = client.trigger("app.work.endless");
        assertEquals("subscribed", Cluster.next(EVENTS));
        client.cancelRun(run.id());
        assertEquals(Run.State.CANCELLED, finished(run).state());
        assertEquals("[cancelled]", EVENTS.toString());
        assertFields("app.work.reactive", "{overlap: allow}");
    }

    @Test
    void aDelayCountsFromWhereSpringCountsIt() {
        assertFields("app.work.delayed", "{every: '1d', overlap: allow}");
        assertFields("app.work.reactiveDelayed", "{delay: '1d'}");
    }

    @Test
    void anAsyncMethodBehindAFrozenProxyStopsTheStart() {
        ProxyFactory proxy = new ProxyFactory(new Frozen());
        proxy.addAdvisor(new AsyncAnnotationAdvisor());
        proxy.setFrozen(true);
        AnnotationConfigApplicationContext frozen = unstarted("cold", with("quorate.scheduled=true"), Scheduling.class);
        frozen.registerBean("frozen", Frozen.class, () -> (Frozen) proxy.getProxy());
        assertStops("Frozen.run cannot become a job: the proxy of", frozen::refresh);
    }

    @Test
    void aCallThatShedLockSkipsIsASkippedRun() {
        Run run = finished(client.trigger("app.work.locked"));
        assertEquals(Run.State.SKIPPED, run.state());
        assertTrue(run.toJson().contains("Skipped: ShedLock"), run.toJson());
        assertEquals("[lock]", EVENTS.toString());
    }
}
