package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.AttemptListener;
import io.quorate.Job;
import io.quorate.JobContext;
import io.quorate.QuorateWorker;
import io.quorate.Run;
import io.quorate.StopReason;
import io.quorate.Timer;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class WorkerTest extends OneNode {
    @Test
    void aHandlerGetsItsContextAndItsLogIsKept() throws InterruptedException {
        BlockingQueue<JobContext> contexts = new LinkedBlockingQueue<>();
        Job job = Job.named("对账").shards("Beijing").param("daily").selector("zone", "a");
        try (QuorateWorker worker = ready(QuorateWorker.builder(app, "context").label("zone", "a").job(job, context -> {
            IntStream.range(0, 5000).forEach(line -> context.log("行 " + line));
            contexts.add(context);
        }))) {
            Run run = finished(client.trigger("对账", "\"é\"\n"));
            assertEquals(Run.State.SUCCEEDED, run.state());
            JobContext got = Cluster.next(contexts);
            assertEquals(
                    Arrays.asList("对账", run.id(), run.dueTime(), 0, 1, "Beijing", "daily", 1, "\"é\"\n", true, null),
                    Arrays.asList(got.job(), got.run(), got.dueTime(), got.shard(), got.shards(), got.shardParam(),
                            got.param(), got.attempt(), got.payload(), got.isManual(), got.timer()));
            assertEquals(worker.name(), got.worker());
            assertTrue(run.toJson().contains("\"fence\":" + got.fence() + ","), run.toJson());
            String all = IntStream.range(0, 5000).mapToObj(line -> "行 " + line).collect(Collectors.joining("\n"));
            Cluster.await("the whole log", () -> cluster.command("logs", run.id()).equals(all));
        }
    }

    @Test
    void aTimeoutInterrupts() throws InterruptedException {
        Job job = Job.named("slow").timeout(Duration.ofMillis(200));
        QuorateWorker worker = ready(QuorateWorker.builder(app, "slow").job(job, context -> Thread.sleep(600_000)));
        assertEquals("timeout", finished(client.trigger("slow")).reason());
        worker.close();
    }

    @Test
    void aHandlerThatIgnoresItsCancelKeepsItsSlotUntilItReturns() throws InterruptedException {
        BlockingQueue<String> events = new LinkedBlockingQueue<>();
        Semaphore gate = new Semaphore(0);
        AttemptListener listener = new AttemptListener() {
            @Override
            public void onStop(JobContext context, StopReason reason) {
                events.add(reason.name());
            }
        };
        QuorateWorker worker = ready(QuorateWorker.builder(app, "stubborn").slots(1).listener(listener)
                .job(Job.named("next"), context -> events.add("next"))
                .job(Job.named("stubborn"), context -> {
                    events.add("start");
                    gate.acquireUninterruptibly();
                    events.add("end");
                }));
        Run run = client.trigger("stubborn");
        assertEquals("start", Cluster.next(events));
        client.cancelRun(run.id());
        assertEquals("CANCELLED", Cluster.next(events));
        Run next = client.trigger("next");
        assertNull(events.poll(1, TimeUnit.SECONDS));
        assertEquals(Run.State.RUNNING, client.getRun(run.id()).get().state());
        gate.release();
        assertEquals(Run.State.CANCELLED, finished(run).state());
        assertEquals(Run.State.SUCCEEDED, finished(next).state());
        assertEquals("[end, next]", events.toString());
        worker.close();
    }

    @Test
    void closingStopsWhatOutlastsTheDrainAndLeaves() throws InterruptedException {
        BlockingQueue<JobContext> started = new LinkedBlockingQueue<>();
        QuorateWorker worker = ready(QuorateWorker.builder(app, "long").drain(Duration.ofMillis(100))
                .job(Job.named("long"), context -> {
                    started.add(context);
                    Thread.sleep(600_000);
                }));
        Run run = client.trigger("long");
        JobContext context = Cluster.next(started);
        assertTrue(cluster.hasWorkerUp(worker.name()));
        worker.close();
        assertEquals(StopReason.WORKER_STOPPED, context.stopReason());
        assertEquals("worker_stopped", client.getRun(run.id()).get().reason());
        assertFalse(cluster.hasWorkerUp(worker.name()));
        Cluster.await("its threads' end", () -> Thread.getAllStackTraces().keySet().stream()
                .noneMatch(thread -> thread.getName().matches("quorate-(?!deadline).*")));
    }

    @Test
    void aWorkerTokenServesEveryTimerOnce() throws InterruptedException {
        int count = 6000;
        Queue<String> keys = new ConcurrentLinkedQueue<>();
        client.putJob(Job.named("many").handler("many", "count").concurrency(count));
        client.putTimers("many", IntStream.range(0, count).mapToObj(key -> Timer.at("k" + key, Instant.now()))
                .collect(Collectors.toList()));
        QuorateWorker worker = ready(QuorateWorker.builder(cluster.as("worker"), "many").slots(count)
                .handler("count", context -> keys.add(context.timer())));
        Cluster.await("every timer", () -> new HashSet<>(keys).size() == count);
        worker.close();
        assertEquals(count, keys.size());
    }
}
