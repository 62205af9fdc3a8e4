package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;

import io.quorate.TimerStatus;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.UUID;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The examples, as their guides run them. */
class ExamplesTest extends OneNode {
    private final List<Process> processes = new ArrayList<>();

    /** A running example. */
    private final class Example {
        final Process process;
        final Path output = cluster.folder.resolve(UUID.randomUUID() + ".out");

        Example(String name) throws IOException {
            ProcessBuilder builder = new ProcessBuilder(System.getProperty("java.home") + "/bin/java",
                    "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
                    "-jar", Cluster.SDK.resolve("examples/" + name + "/target/" + name + ".jar").toString());
            builder.environment().keySet().removeIf(variable -> variable.startsWith("QUORATE_"));
            builder.environment().put("QUORATE_SERVER", cluster.servers());
            builder.environment().put("QUORATE_TOKEN", token);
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
    void shardsAreSharedAndNoneIsDoubled() throws IOException, InterruptedException {
        Example first = new Example("shards").await("settled ");
        Example second = new Example("shards").await("settled ");
        first.stop();
        Cluster.await("every region", () -> second.printed("settled ", 2).stream().map(each -> each.split(" ")[1])
                .distinct().count() == 3);
        noneTwice("settled ", 2, first, second);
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
