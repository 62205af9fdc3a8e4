package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.TreeSet;
import java.util.UUID;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

/** The modules' examples, as their guides run them: ElasticJob's under Spring Boot 2.7, and Quartz's under 3. */
class ModuleExamplesTest extends ModuleFixture {
    /** A running example. */
    private final class Instance {
        private final Path output = cluster.folder.resolve(UUID.randomUUID() + ".out");
        private final Process process;

        Instance(String name) throws IOException {
            ProcessBuilder java = new ProcessBuilder(System.getProperty("java.home") + "/bin/java",
                    "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
                    "-jar", Cluster.SDK.resolve("examples/" + name + "/target/" + name + ".jar").toString());
            java.environment().keySet().removeIf(variable -> variable.startsWith("QUORATE_"));
            java.environment().put("QUORATE_SERVER", cluster.servers());
            java.environment().put("QUORATE_TOKEN", token);
            process = java.redirectErrorStream(true).redirectOutput(output.toFile()).start();
            opened.push(() -> process.destroyForcibly().waitFor());
        }

        List<String> lines(String start) {
            try {
                return Files.readAllLines(output).stream().filter(line -> line.startsWith(start))
                        .collect(Collectors.toList());
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        void await(String start) {
            Cluster.await(start + " in " + output, () -> {
                assertTrue(process.isAlive(), () -> String.join("\n", lines("")));
                return !lines(start).isEmpty();
            });
        }

        void stop() throws InterruptedException {
            process.destroy();
            process.waitFor();
        }
    }

    @Test
    void elasticJobSharesThreeItemsAndMovesThem() throws IOException, InterruptedException {
        Instance first = new Instance("elasticjob");
        first.await("shipped [5]");
        assertEquals(Arrays.asList("shipped [1, 2]", "shipped [3, 4]", "shipped [5]"), first.lines("shipped"));
        Instance second = new Instance("elasticjob");
        second.await("settled ");
        first.stop();
        Cluster.await("every city", () -> new HashSet<>(second.lines("settled ")).size() == 3);
        second.stop();
        assertEquals("[settled Beijing in CNY, item 0 of 3, settled Guangzhou in CNY, item 2 of 3,"
                + " settled Shanghai in CNY, item 1 of 3]", new TreeSet<>(second.lines("settled ")).toString());
        for (String city : new String[] {"settled Beijing", "settled Shanghai", "settled Guangzhou"}) {
            assertTrue(first.lines(city).size() + second.lines(city).size() <= client.runs("settleCities", 500).size());
        }
    }

    @Test
    void quartzFiresEachTimeOnOneInstance() throws IOException, InterruptedException {
        Instance first = new Instance("quartz");
        first.await("report for north due ");
        Instance second = new Instance("quartz");
        Cluster.await("the second worker", () -> second.lines("").toString().contains("has joined group"));
        int runs = client.runs("sales-report", 500).size();
        Cluster.await("a time with both up", () -> client.runs("sales-report", 500).size() > runs);
        client.trigger("sales-report", "region=south");
        Cluster.await("the run by hand",
                () -> first.lines("report for south").size() + second.lines("report for south").size() == 1);
        first.stop();
        int before = second.lines("report for north").size();
        Cluster.await("the second's turn", () -> second.lines("report for north").size() > before);
        List<String> all = new ArrayList<>(first.lines("report "));
        all.addAll(second.lines("report "));
        assertEquals(new HashSet<>(all).size(), all.size(), all.toString());
        assertEquals(1, client.getJob("sales-report").get().revision());
    }
}
