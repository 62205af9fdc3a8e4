package io.quorate;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;

/**
 * The start of an attempt's output, in a temporary file that only this user can read. It is open only during a call,
 * since a worker may have more attempts than file descriptors.
 */
final class SpillFile {
    private Path path;

    void append(byte[] bytes) throws IOException {
        if (path == null) {
            path = Files.createTempFile(Paths.get(System.getProperty("java.io.tmpdir")), "quorate-output-", null);
        }
        Files.write(path, bytes, StandardOpenOption.APPEND);
    }

    /** Fills the start of the array. */
    void read(int offset, byte[] into, int length) throws IOException {
        try (RandomAccessFile file = new RandomAccessFile(path.toFile(), "r")) {
            file.seek(offset);
            file.readFully(into, 0, length);
        }
    }

    void delete() {
        try {
            if (path != null) {
                Files.deleteIfExists(path);
            }
        } catch (IOException e) {
            Log.fine("Cannot delete " + path, e);
        }
    }
}
