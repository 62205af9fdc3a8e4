package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.Job;
import io.quorate.JobContext;
import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.QuorateException;
import io.quorate.QuorateWorker;
import io.quorate.Run;
import io.quorate.StopReason;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Workers whose nodes die, and nodes that they must not trust. */
class OutageTest {
    @TempDir
    Path folder;

    @Test
    void anAttemptOutlivesEachNodeInTurn() throws IOException, InterruptedException {
        BlockingQueue<JobContext> started = new LinkedBlockingQueue<>();
        Semaphore gate = new Semaphore(0);
        try (Cluster cluster = new Cluster(folder, 3).start()) {
            QuorateCluster app = cluster.as("app");
            QuorateClient client = new QuorateClient(app, Cluster.PATIENCE);
            QuorateWorker worker = OneNode.ready(QuorateWorker.builder(app, "g").job(Job.named("quick"), context -> {})
                    .job(Job.named("long").lease(Duration.ofMinutes(5)), context -> {
                        started.add(context);
                        gate.acquire();
                    }));
            Run run = client.trigger("long");
            Cluster.next(started);
            for (int node = 0; node < 3; node++) {
                cluster.kill(node);
                assertEquals(Run.State.SUCCEEDED, Cluster.finished(client, client.trigger("quick")).state());
                cluster.start(node);
            }
            gate.release();
            assertEquals(Run.State.SUCCEEDED, Cluster.finished(client, run).state());
            assertTrue(started.isEmpty());
            worker.close();
        }
    }

    @Test
    void aCutOffAttemptIsInterruptedAndStartsAgainLater() throws IOException, InterruptedException {
        BlockingQueue<JobContext> started = new LinkedBlockingQueue<>();
        try (Cluster cluster = new Cluster(folder, 1).start()) {
            QuorateCluster app = cluster.as("app");
            Job job = Job.named("held").failover(true).lease(Duration.ofSeconds(3));
            QuorateWorker worker = OneNode.ready(QuorateWorker.builder(app, "g").drain(Duration.ZERO)
                    .job(job, context -> {
                        started.add(context);
                        Thread.sleep(600_000);
                    }));
            new QuorateClient(app, Cluster.PATIENCE).trigger("held");
            JobContext first = Cluster.next(started);
            cluster.kill(0);
            Cluster.await("the end of the hold", first::isStopped);
            assertEquals(StopReason.WORKER_LOST, first.stopReason());
            cluster.start(0);
            assertTrue(Cluster.next(started).fence() > first.fence());
            worker.close();
        }
    }

    @Test
    void httpsNeedsTheClustersOwnCa(@TempDir Path elsewhere) throws IOException, InterruptedException {
        try (Cluster cluster = new Cluster(folder, 1); Cluster other = new Cluster(elsewhere, 1)) {
            // A node serves HTTPS under its own CA only when it listens beyond loopback.
            Files.write(folder.resolve("n1.toml"),
                    Collections.singleton("api_bind = \"0.0.0.0:" + cluster.port() + "\""), StandardOpenOption.APPEND);
            String token = cluster.start().token("app");
            QuorateCluster app = QuorateCluster.of("https://127.0.0.1:" + cluster.port(), token);
            Path ca = Files.write(folder.resolve("ca.pem"),
                    Collections.singleton("\uFEFF" + cluster.command("ca").replace("\n", "\r\n")));
            Path wrong = Files.write(folder.resolve("wrong.pem"), Collections.singleton(other.command("ca")));
            QuorateCluster misnamed = QuorateCluster.of("https://127.0.0.2:" + cluster.port(), token).withCa(ca);
            for (QuorateCluster doubted : Arrays.asList(app, app.withCa(wrong), misnamed)) {
                QuorateClient client = new QuorateClient(doubted, Duration.ZERO);
                assertEquals("unreachable", assertThrows(QuorateException.class, () -> client.getJob("a")).code());
            }
            QuorateWorker worker = OneNode.ready(QuorateWorker.builder(app.withCa(ca), "g").job(Job.named("a"),
                    context -> {}));
            QuorateClient client = new QuorateClient(app.withCa(ca), Cluster.PATIENCE);
            assertEquals(Run.State.SUCCEEDED, Cluster.finished(client, client.trigger("a")).state());
            worker.close();
        }
    }
}
