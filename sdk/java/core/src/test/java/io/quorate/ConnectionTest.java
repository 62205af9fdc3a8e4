package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Calls against stand-ins for nodes that misbehave. */
class ConnectionTest {
    private final List<String> seen = new CopyOnWriteArrayList<>();
    private final Queue<String> answers = new ConcurrentLinkedQueue<>();
    private HttpServer node;

    /** Each answer is a status and a body. With none left, it hangs up. */
    @BeforeEach
    void listen() throws IOException {
        node = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        node.createContext("/", call -> {
            seen.add(call.getRequestURI() + " " + call.getRequestHeaders().getFirst("Idempotency-Key"));
            String answer = answers.poll();
            if (answer != null) {
                call.sendResponseHeaders(Integer.parseInt(answer.substring(0, 3)), 0);
                call.getResponseBody().write(answer.substring(4).getBytes(StandardCharsets.UTF_8));
            }
            call.close();
        });
        node.start();
    }

    @AfterEach
    void stop() {
        node.stop(0);
    }

    private QuorateCluster cluster() {
        return QuorateCluster.of("127.0.0.1:" + node.getAddress().getPort(), "token");
    }

    @Test
    void aTriggerIsRepeatedUnderOneKey() {
        answers.add("503 {code: outcome_unknown}");
        answers.add("502 <html>");
        answers.add("202 {id: '1-1', scheduled_at: '2027-01-01T00:00:00Z', state: pending}");
        assertEquals("1-1", new QuorateClient(cluster(), Duration.ofMinutes(2)).trigger("对 账?").id());
        assertEquals(Collections.nCopies(3, seen.get(0)), seen);
        assertTrue(seen.get(0).matches("/v1/jobs/%E5%AF%B9%20%E8%B4%A6%3F/trigger [-0-9a-f]{36}"), seen.get(0));
    }

    @Test
    void aNameThatItsOwnFirstTryMayHaveTakenIsNotCalledTaken() {
        answers.add("503 {code: outcome_unknown}");
        answers.add("412 {code: precondition_failed}");
        QuorateClient client = new QuorateClient(cluster(), Duration.ofMinutes(2));
        Job job = Job.named("a");
        assertEquals("outcome_unknown", assertThrows(QuorateException.class, () -> client.createJob(job)).code());
    }

    @Test
    void aBrokenCallIsNotSentAgainUnasked() {
        Connection connection = new Connection(new Nodes(cluster()));
        answers.add("200 {}");
        connection.send(new Request("POST", "a"), 60_000, answer -> answer);
        assertThrows(QuorateException.class, () -> connection.send(new Request("POST", "b"), 60_000, answer -> answer));
        assertEquals("[/v1/a null, /v1/b null]", seen.toString());
    }

    @Test
    void aNodeThatReadsNothingIsLeftForTheNext() throws IOException {
        try (ServerSocket silent = new ServerSocket(0, 5, InetAddress.getByName("127.0.0.1"))) {
            String address = "127.0.0.1:" + silent.getLocalPort();
            Nodes nodes = new Nodes(QuorateCluster.of(address + "," + address, "token"));
            int first = nodes.current();
            Request large = new Request("POST", "a");
            large.body = new byte[32 << 20];
            assertTrue(assertThrows(QuorateException.class,
                    () -> new Connection(nodes).send(large, 200, answer -> answer)).isTransient());
            assertEquals(1 - first, nodes.current());
            nodes.failed(first);
            assertEquals(1 - first, nodes.current());
        }
    }

    @Test
    void serversAreReadAsPeopleTypeThem() {
        assertEquals("[http://localhost:1, https://db_1:2, http://[::1]:3, http://db/api, https://127.0.0.1.example]",
                QuorateCluster.of(" localhost:1, db_1:2,[::1]:3 HTTP://db/api/,127.0.0.1.example,\r\n", "t\n")
                        .toString());
        for (String bad : new String[] {"ftp://db", "http://", "db:port", "db:70000", "https://me:secret@db", ","}) {
            assertThrows(IllegalArgumentException.class, () -> QuorateCluster.of(bad, "t"), bad);
        }
        assertThrows(IllegalArgumentException.class, () -> QuorateCluster.of("db", "t\r\nHost: other"));
    }
}
