package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;

/** Builds an example as a user would: outside the checkout, against the SDK that Maven has installed. */
final class StandaloneProject {
    private StandaloneProject() {}

    /** Gives the example's jar. The SDK is installed in a repository in {@code folder}, and not in the user's. */
    static Path build(String example, Path folder) throws IOException, InterruptedException {
        Path repository = folder.resolve("repository");
        // The links spare Maven from fetching its plugins again, and hide any SDK that was installed earlier.
        Path cache = Paths.get(System.getProperty("sdk.repository"));
        linkAllBut("io", cache, repository);
        linkAllBut("quorate", cache.resolve("io"), repository.resolve("io"));

        // A build in the checkout would rewrite the jars that other tests are running from.
        Path sdk = copySources(Cluster.SDK, folder.resolve("sdk"));
        maven(sdk, repository, "install", "-DskipTests", "-Dcheckstyle.skip", "--projects", "core", "--also-make");

        Path project = copySources(Cluster.SDK.resolve("examples/" + example), folder.resolve("project"));
        maven(project, repository, "package");
        return project.resolve("target/" + example + ".jar");
    }

    private static void linkAllBut(String name, Path from, Path to) throws IOException {
        Files.createDirectory(to);
        try (DirectoryStream<Path> entries = Files.newDirectoryStream(from, entry -> !entry.endsWith(name))) {
            for (Path entry : entries) {
                Files.createSymbolicLink(to.resolve(entry.getFileName()), entry.toAbsolutePath());
            }
        }
    }

    private static Path copySources(Path from, Path to) throws IOException {
        Files.copy(from, to);
        if (Files.isDirectory(to)) {
            try (DirectoryStream<Path> entries = Files.newDirectoryStream(from, entry -> !entry.endsWith("target"))) {
                for (Path entry : entries) {
                    copySources(entry, to.resolve(entry.getFileName()));
                }
            }
        }
        return to;
    }

    private static void maven(Path project, Path repository, String... arguments)
            throws IOException, InterruptedException {
        Path log = project.resolve("maven.log");
        ProcessBuilder builder = new ProcessBuilder(System.getProperty("sdk.maven"), "--batch-mode",
                "--no-transfer-progress", "-Dmaven.repo.local=" + repository);
        builder.command().addAll(Arrays.asList(arguments));
        Process process = builder.directory(project.toFile()).redirectErrorStream(true)
                .redirectOutput(log.toFile()).start();
        try {
            int status = process.waitFor();
            assertEquals(0, status, new String(Files.readAllBytes(log), StandardCharsets.UTF_8));
        } finally {
            // A test that times out is interrupted, and must not leave Maven running.
            process.destroyForcibly();
        }
    }
}
