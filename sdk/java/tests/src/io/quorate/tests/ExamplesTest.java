package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.Run;
import io.quorate.TimerStatus;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.UUID;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The examples, as their guides run them. */
class ExamplesTest extends OneNode {
    private final List<Process> processes = new ArrayList<>();

    /** A running example. */
    private final class Example {
        final Process process;
        final Path output = cluster.folder.resolve(UUID.randomUUID() + ".out");

        Example(String name) throws IOException {
            this(name, cluster.servers(), token);
        }

        Example(Path jar) throws IOException {
            this(jar, cluster.servers(), token);
        }

        Example(String name, String servers, String appToken) throws IOException {
            this(Cluster.SDK.resolve("examples/" + name + "/target/" + name + ".jar"), servers, appToken);
        }

        Example(Path jar, String servers, String appToken) throws IOException {
            ProcessBuilder builder = new ProcessBuilder(System.getProperty("java.home") + "/bin/java",
                    "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar", jar.toString());
            builder.environment().keySet().removeIf(variable -> variable.startsWith("QUORATE_"));
            builder.environment().put("QUORATE_SERVER", servers);
            builder.environment().put("QUORATE_TOKEN", appToken);
            process = builder.directory(cluster.folder.toFile()).redirectErrorStream(true)
                    .redirectOutput(output.toFile()).start();
            processes.add(process);
        }

        /** The words after {@code start} in the lines that have it, up to {@code words} of them. */
        List<String> printed(String start, int words) {
            try {
                return Files.readAllLines(output).stream().filter(line -> line.startsWith(start))
                        .map(line -> Arrays.stream(line.split(" ")).skip(1).limit(words)
                                .collect(Collectors.joining(" "))).collect(Collectors.toList());
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        Example await(String start) {
            Cluster.await(start + " in " + output, () -> !printed(start, 0).isEmpty());
            return this;
        }

        void type(String lines) throws IOException {
            process.getOutputStream().write(lines.getBytes(StandardCharsets.UTF_8));
            process.getOutputStream().flush();
        }

        void stop() throws InterruptedException {
            process.destroy();
            process.waitFor();
        }
    }

    @AfterEach
    void killExamples() throws InterruptedException {
        for (Process process : processes) {
            process.destroyForcibly().waitFor();
        }
    }

    private static void noneTwice(String start, int words, Example... examples) {
        List<String> all = Arrays.stream(examples).flatMap(example -> example.printed(start, words).stream())
                .collect(Collectors.toList());
        assertEquals(new HashSet<>(all).size(), all.size(), all.toString());
    }

    @Test
    void theTickMovesAfterAStop() throws IOException, InterruptedException {
        Example first = new Example("oldest").await("tick ");
        Example second = new Example("oldest");
        first.stop();
        second.await("tick ");
        noneTwice("tick ", 1, first, second);
    }

    @Test
    void threeStockInstancesRunEachDueTimeOnceThroughAKill(@TempDir Path folder) throws Exception {
        try (Cluster three = new Cluster(folder, 3).start()) {
            String appToken = three.token("app");
            QuorateClient shop = new QuorateClient(QuorateCluster.of(three.servers(), appToken), Cluster.PATIENCE);
            Example first = new Example("scheduled", three.servers(), appToken);
            Cluster.await("the first instance's runs", () -> !runsLogged("expired", first).isEmpty());
            Example[] others = {
                new Example("scheduled", three.servers(), appToken), new Example("scheduled", three.servers(), appToken)
            };
            Cluster.await("three instances", () -> three.workersUp().stream().filter(worker ->
                    worker.get("handlers").toString().contains("shop.shop.countStock")).count() == 3);
            int before = runsLogged("expired", first).size();
            Cluster.await("a run while all are up", () -> runsLogged("expired", first).size() > before);
            String last = runsLogged("expired", first).get(before);
            Cluster.finished(shop, shop.getRun(last).get());
            first.process.destroyForcibly().waitFor();
            Instant killed = Instant.now();

            Cluster.await("the takeover", () -> shop.runs("shop.shop.expireCarts", 1000).stream()
                    .anyMatch(run -> run.dueTime().isAfter(killed) && run.state() == Run.State.SUCCEEDED));
            for (String word : Arrays.asList("sent", "counted")) {
                Cluster.await(word + " on another instance", () -> !runsLogged(word, others).isEmpty());
            }
            List<Run> runs = shop.runs("shop.shop.expireCarts", 1000);
            for (String word : Arrays.asList("expired", "sent", "counted")) {
                List<String> logged = runsLogged(word, first, others[0], others[1]);
                assertEquals(new HashSet<>(logged).size(), logged.size(), logged.toString());
                assertFalse(logged.contains(""), "Spring ran a method by itself");
            }
            assertEachSecondRan(runs, runsLogged("expired", first, others[0], others[1]));
        }
    }

    /** The runs in whose name these instances have logged a line that starts with the word. */
    private static List<String> runsLogged(String word, Example... examples) {
        return Arrays.stream(examples).flatMap(example -> example.printed("INFO [", 2).stream())
                .filter(line -> line.endsWith("] " + word)).map(line -> line.substring(1, line.indexOf(']')))
                .collect(Collectors.toList());
    }

    /** On a slow machine the kill may catch the next run after its claim, and that one run is then lost. */
    private static void assertEachSecondRan(List<Run> newestFirst, List<String> logged) {
        for (int i = 1; i < newestFirst.size(); i++) {
            assertEquals(newestFirst.get(i).dueTime().plusSeconds(1), newestFirst.get(i - 1).dueTime());
        }
        List<Run> others = newestFirst.stream().filter(Run::isFinished)
                .filter(run -> run.state() != Run.State.SUCCEEDED || !logged.contains(run.id()))
                .collect(Collectors.toList());
        assertTrue(others.isEmpty() || others.size() == 1 && others.get(0).state() == Run.State.LOST, "" + others);
    }

    @Test
    void aStandaloneProjectSharesShardsAndDoublesNone(@TempDir Path folder) throws IOException, InterruptedException {
        Path jar = StandaloneProject.build("shards", folder);
        Example[] three = {new Example(jar), new Example(jar), new Example(jar)};
        for (Example example : three) {
            example.await("settled ");
        }
        three[0].stop();
        three[1].stop();
        Cluster.await("every region", () -> three[2].printed("settled ", 2).stream().map(each -> each.split(" ")[1])
                .distinct().count() == 3);
        noneTwice("settled ", 2, three);
    }

    @Test
    void remindersAreSentOnceAcrossARestart() throws IOException, InterruptedException {
        Example first = new Example("meetings").await("reloaded 0");
        first.type("book off 3600\ncancel off\nbook moved 3600\nmove moved 60\n");
        first.await("reminder: moved").stop();
        Example second = new Example("meetings").await("reloaded 1");
        second.type("book new 60\n");
        second.await("reminder: new").stop();
        assertEquals("[moved][new]", "" + first.printed("reminder: ", 1) + second.printed("reminder: ", 1));
        assertEquals(TimerStatus.State.CANCELLED, client.getTimer("meeting-reminders", "off").get().state());
    }
}
