package example;

import java.io.IOException;
import java.io.Reader;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Properties;
import java.util.stream.Collectors;

/** The service's own record of its meetings. A file stands in for a database table. */
final class Diary {
    private static final String CANCELLED = "cancelled";

    /** One row. Its version rises with each change. */
    static final class Meeting {
        final String name;
        final long version;
        final Instant start;

        Meeting(String name, String row) {
            String[] columns = row.split(" ");
            this.name = name;
            this.version = Long.parseLong(columns[0]);
            this.start = columns[1].equals(CANCELLED) ? null : Instant.parse(columns[1]);
        }

        boolean isCancelled() {
            return start == null;
        }
    }

    private final Path file;
    private final Properties rows = new Properties();

    Diary(Path file) throws IOException {
        this.file = file;
        if (Files.exists(file)) {
            try (Reader reader = Files.newBufferedReader(file)) {
                rows.load(reader);
            }
        }
    }

    List<Meeting> all() {
        return rows.stringPropertyNames().stream().map(this::get).collect(Collectors.toList());
    }

    /** Books or moves a meeting, or with a null start, cancels it. */
    Meeting set(String name, Instant start) throws IOException {
        long version = rows.containsKey(name) ? get(name).version + 1 : 1;
        rows.setProperty(name, version + " " + (start == null ? CANCELLED : start.truncatedTo(ChronoUnit.SECONDS)));
        Path draft = Paths.get(file + ".new");
        try (Writer writer = Files.newBufferedWriter(draft)) {
            rows.store(writer, null);
        }
        Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
        return get(name);
    }

    private Meeting get(String name) {
        return new Meeting(name, rows.getProperty(name));
    }
}
