package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.Run;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Real nodes on loopback. They end with this JVM, however it ends. */
final class Cluster implements AutoCloseable {
    static final Path SDK = Paths.get(System.getProperty("sdk.folder"));
    static final Duration PATIENCE = Duration.ofSeconds(90);
    private static final String BINARY =
            System.getenv().getOrDefault("QUORATE_BIN", SDK.resolve("../../target/debug/quorate").toString());
    private static final int RAFT_OFFSET = 100;

    final Path folder;
    private final int port;
    private final Process[] nodes;

    /** Writes the nodes' files, and starts nothing. */
    Cluster(Path folder, int size) throws IOException {
        this.folder = folder;
        port = freePorts(size);
        nodes = new Process[size];
        List<String> init = new ArrayList<>(Arrays.asList("init", "--out", ".", "--port", Integer.toString(port)));
        init.addAll(Collections.nCopies(size, "127.0.0.1"));
        output(init);
    }

    Cluster start() throws IOException {
        for (int node = 0; node < nodes.length; node++) {
            start(node);
        }
        await("a quorum", () -> tryCommand("jobs") != null);
        return this;
    }

    void start(int node) throws IOException {
        nodes[node] = process(Arrays.asList("node", "--tethered", "--config", "n" + (node + 1) + ".toml"))
                .redirectErrorStream(true).redirectOutput(folder.resolve("n" + (node + 1) + ".log").toFile()).start();
    }

    void kill(int node) {
        if (nodes[node] != null) {
            nodes[node].destroyForcibly();
            await("a node's end", () -> !nodes[node].isAlive());
        }
    }

    int port() {
        return port;
    }

    String servers() {
        return IntStream.range(port, port + nodes.length).mapToObj(each -> "http://127.0.0.1:" + each)
                .collect(Collectors.joining(","));
    }

    String token(String role) {
        return command("token", "create", UUID.randomUUID().toString(), "--role", role);
    }

    QuorateCluster as(String role) {
        return QuorateCluster.of(servers(), token(role));
    }

    /** What the command line prints, as the admin. */
    String command(String... words) {
        return Objects.requireNonNull(tryCommand(words), () -> Arrays.toString(words) + " failed");
    }

    /** What a command that needs no cluster prints. */
    String offline(String... words) {
        return Objects.requireNonNull(output(Arrays.asList(words)), () -> Arrays.toString(words) + " failed");
    }

    List<JsonObject> workersUp() {
        JsonArray workers =
                JsonParser.parseString(command("workers", "--json")).getAsJsonObject().getAsJsonArray("items");
        return workers.asList().stream().map(JsonElement::getAsJsonObject)
                .filter(worker -> worker.get("state").getAsString().equals("up")).collect(Collectors.toList());
    }

    boolean hasWorkerUp(String name) {
        return workersUp().stream().anyMatch(worker -> worker.get("name").getAsString().equals(name));
    }

    @Override
    public void close() {
        IntStream.range(0, nodes.length).forEach(this::kill);
    }

    static void await(String what, BooleanSupplier condition) {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (!condition.getAsBoolean()) {
            assertTrue(System.nanoTime() < deadline, "gave up waiting for " + what);
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(25));
        }
    }

    static Run finished(QuorateClient client, Run run) {
        await("the end of " + run, () -> client.getRun(run.id()).get().isFinished());
        return client.getRun(run.id()).get();
    }

    static <T> T next(BlockingQueue<T> queue) throws InterruptedException {
        return Objects.requireNonNull(queue.poll(PATIENCE.getSeconds(), TimeUnit.SECONDS), "nothing came");
    }

    private String tryCommand(String... words) {
        List<String> all = new ArrayList<>(Arrays.asList(words));
        all.addAll(Arrays.asList("--config", "n1.toml"));
        return output(all);
    }

    /** Null if it fails. */
    private String output(List<String> words) {
        try {
            Process process = process(words).redirectError(ProcessBuilder.Redirect.appendTo(
                    folder.resolve("commands.log").toFile())).start();
            String output = new BufferedReader(new InputStreamReader(process.getInputStream(), StandardCharsets.UTF_8))
                    .lines().collect(Collectors.joining("\n"));
            return process.waitFor() == 0 ? output : null;
        } catch (IOException | InterruptedException e) {
            throw new AssertionError("cannot run " + BINARY + "; build it, or set QUORATE_BIN", e);
        }
    }

    private ProcessBuilder process(List<String> words) {
        ProcessBuilder process = new ProcessBuilder(BINARY).directory(folder.toFile());
        process.command().addAll(words);
        process.environment().keySet().removeIf(name -> name.startsWith("QUORATE_"));
        return process;
    }

    /** Below the range that outgoing connections take their ports from, and apart from those of the other JVM. */
    private static int freePorts(int count) {
        int lowest = 5000 + 5000 * Integer.parseInt(System.getProperty("sdk.fork"));
        return ThreadLocalRandom.current().ints(1000, lowest, lowest + 4000)
                .filter(first -> IntStream.range(first, first + count)
                        .allMatch(each -> isFree(each) && isFree(each + RAFT_OFFSET)))
                .findFirst().getAsInt();
    }

    private static boolean isFree(int port) {
        try (ServerSocket socket = new ServerSocket(port, 1, InetAddress.getByName("127.0.0.1"))) {
            return socket.isBound();
        } catch (IOException e) {
            return false;
        }
    }
}
