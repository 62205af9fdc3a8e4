package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import io.quorate.Run;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.io.TempDir;

/** A node, an {@code app} token and a client that the tests of a class share. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class OneNode {
    Cluster cluster;
    String token;
    QuorateCluster app;
    QuorateClient client;

    @BeforeAll
    void startNode(@TempDir Path folder) throws IOException {
        cluster = new Cluster(folder, 1).start();
        token = cluster.token("app");
        app = QuorateCluster.of(cluster.servers(), token);
        client = new QuorateClient(app, Cluster.PATIENCE);
    }

    @AfterAll
    void stopNode() {
        client.close();
        cluster.close();
    }

    static QuorateWorker ready(QuorateWorker.Builder builder) throws InterruptedException {
        QuorateWorker worker = builder.start();
        assertTrue(worker.awaitReady(Cluster.PATIENCE));
        return worker;
    }

    Run finished(Run run) {
        return Cluster.finished(client, run);
    }
}
