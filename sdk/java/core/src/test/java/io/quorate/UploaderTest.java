package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Writers that outrun the uploads, on a manual clock. Until a test starts the uploader, it is as good as stuck. */
@Timeout(120)
class UploaderTest {
    private static final byte[] MEBIBYTE = new byte[1 << 20];
    private static final String LONG_LINE = String.join("", Collections.nCopies(Output.TAIL_BYTES, "x"));

    private final AtomicLong clock = new AtomicLong();
    private final OutputBudget budget = new OutputBudget(clock::get);
    private final SharedSession shared = new SharedSession(() -> new Session("i", 1, (session, grant) -> null));
    private final Map<String, Integer> received = new ConcurrentHashMap<>();
    private HttpServer node;
    private Uploader uploader;

    @BeforeEach
    void listen() throws IOException {
        node = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        node.createContext("/", this::take);
        node.start();
        Nodes nodes = new Nodes(QuorateCluster.of("127.0.0.1:" + node.getAddress().getPort(), "token"));
        uploader = new Uploader(nodes, profile(context -> {}), shared, budget);
    }

    @AfterEach
    void stop() {
        shared.change(session -> session.drain(Threads.now()));
        node.stop(0);
    }

    private void take(HttpExchange call) throws IOException {
        List<Integer> next = new ArrayList<>();
        for (JsonElement each : JsonParser.parseReader(new InputStreamReader(call.getRequestBody(),
                StandardCharsets.UTF_8)).getAsJsonObject().getAsJsonArray("parts")) {
            JsonObject part = each.getAsJsonObject();
            boolean wanted = part.get("offset").getAsInt() == received.getOrDefault(Json.text(part, "ticket"), 0);
            int size = Base64.getDecoder().decode(Json.text(part, "data")).length;
            next.add(received.merge(Json.text(part, "ticket"), wanted ? size : 0, Integer::sum));
        }
        call.sendResponseHeaders(200, 0);
        call.getResponseBody().write(("{\"next\": " + next + "}").getBytes(StandardCharsets.UTF_8));
        call.close();
    }

    private static Profile profile(JobHandler handler) {
        return new Profile("w", "g", 1, Collections.singletonMap("h", handler), Collections.emptyMap(),
                Collections.emptyMap(), Collections.emptyList());
    }

    private Output output(String ticket) {
        return new Output(shared.read(session -> session), ticket, uploader);
    }

    private Attempt attempt(JobHandler handler) {
        return new Attempt(new Grant(Samples.grant("a", 1000, 0)), profile(handler), output("a"), null, Runnable::run);
    }

    private void fill(long bytes) {
        assertEquals(bytes, budget.reserve((int) bytes, false, () -> false));
    }

    private void pass(long millis) {
        for (long left = millis; left > 0; left -= OutputBudget.LONGEST_STEP) {
            clock.addAndGet(Math.min(left, OutputBudget.LONGEST_STEP));
            budget.tick();
        }
    }

    private static void await(BooleanSupplier condition) throws InterruptedException {
        while (!condition.getAsBoolean()) {
            Thread.sleep(1);
        }
    }

    /** Starts a task, and returns once it waits. */
    private static Thread waiting(Runnable task) throws InterruptedException {
        Thread thread = Threads.factory("writer").newThread(task);
        thread.start();
        await(() -> thread.getState() == Thread.State.TIMED_WAITING || !thread.isAlive());
        assertTrue(thread.isAlive(), "it did not wait");
        return thread;
    }

    @Test
    void moreThanTheCeilingArrivesWholeFromRunningAttemptsOnAnyThread() throws InterruptedException {
        for (int i = 0; i < 5; i++) {
            output("early-" + i).write(new byte[Output.KEPT_BYTES], true, () -> true);
        }
        List<Thread> writers = new ArrayList<>();
        for (boolean ownThread : new boolean[] {true, false}) {
            Output output = output("late-" + ownThread);
            writers.add(waiting(() -> {
                for (int i = 0; i < 3; i++) {
                    output.write(MEBIBYTE, ownThread, () -> true);
                }
            }));
        }
        uploader.start();
        for (Thread writer : writers) {
            writer.join();
        }
        await(() -> received.values().stream().mapToInt(size -> size).sum() == (5 * 16 + 2 * 3) << 20);
        assertEquals(3 << 20, received.get("late-true"));
        assertEquals(3 << 20, received.get("late-false"));
    }

    @Test
    void afterAStallAHandlerGoesOnAndKeepsNothingPastTheCeiling() throws InterruptedException {
        fill(OutputBudget.CEILING_BYTES - 10);
        Output output = output("a");
        Thread writer = waiting(() -> output.write(MEBIBYTE, true, () -> true));
        pass(OutputBudget.PATIENCE);
        writer.join();
        assertEquals(10, output.nextPart(1 << 20).data.length);
        assertEquals("1048576", Json.text(output.report("succeeded", 0, null).toJson(), "output_bytes"));
    }

    @Test
    void anotherThreadWaitsOnlyAtTheCeilingAndNotForLong() throws InterruptedException {
        fill(OutputBudget.CEILING_BYTES - LONG_LINE.length() - 1);
        Attempt attempt = attempt(context -> {});
        attempt.log(LONG_LINE);
        Thread logger = waiting(() -> attempt.log(LONG_LINE));
        pass(OutputBudget.SHORT_PATIENCE);
        logger.join();
        assertEquals(0, budget.reserve(1, false, () -> false));
    }

    @Test
    void aStopEndsTheWaitThoughTheHandlerClearsItsInterrupt() throws Exception {
        fill(OutputBudget.BUDGET_BYTES + 1);
        Attempt attempt = attempt(context -> {
            context.log(LONG_LINE);
            Thread.interrupted();
            context.log(LONG_LINE);
        });
        FutureTask<Report> report = new FutureTask<>(attempt::make);
        waiting(report);
        attempt.stop(StopReason.CANCELLED);
        assertEquals("cancelled", report.get().result);
    }

    @Test
    void anInterruptEndsTheWaitAndIsKept() throws Exception {
        fill(OutputBudget.BUDGET_BYTES + 1);
        FutureTask<Boolean> interrupted = new FutureTask<>(() -> {
            output("a").write(MEBIBYTE, true, () -> true);
            return Thread.interrupted();
        });
        waiting(interrupted).interrupt();
        assertTrue(interrupted.get());
    }

    @Test
    void neitherAShortOutputNorAFailuresTraceWaits() {
        fill(OutputBudget.BUDGET_BYTES + 1);
        assertEquals("error", attempt(context -> {
            context.log("a few words");
            throw new IllegalStateException(LONG_LINE);
        }).make().result);
    }

    @Test
    void aFreezeIsNoStall() throws InterruptedException {
        fill(OutputBudget.BUDGET_BYTES);
        Output output = output("a");
        output.write(MEBIBYTE, true, () -> true);
        output.report("succeeded", 0, null);
        clock.addAndGet(10 * OutputBudget.PATIENCE);
        Thread slot = waiting(() -> uploader.awaitSent(output));
        assertFalse(output.isSettled());
        pass(OutputBudget.PATIENCE);
        slot.join();
        assertNull(output.nextPart(1));
    }
}
