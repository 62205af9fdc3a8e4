package io.quorate;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.google.gson.JsonObject;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Base64;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class OutputTest {
    private static byte[] bytes(int from, int until) {
        return Arrays.copyOfRange(new Random(1).ints(until, 'a', 'z').collect(StringBuilder::new,
                StringBuilder::appendCodePoint, StringBuilder::append).toString().getBytes(StandardCharsets.UTF_8),
                from, until);
    }

    @Test
    void whatFitsInTheTailIsNotUploaded() {
        Output output = new Output(null, "a", Samples.store(10_000));
        output.write(bytes(0, 2048), true, () -> true);
        output.report("succeeded", 0, null);
        assertNull(output.nextPart(10_000));
        assertEquals(2048, output.release());
    }

    @Test
    void anotherNodeGetsItFromTheStart() {
        Output output = new Output(null, "a", Samples.store(10_000));
        output.write(bytes(0, 1000), true, () -> true);
        output.answered(output.nextPart(10_000), 1000L);
        assertNull(output.nextPart(10_000));
        output.rewind();
        assertArrayEquals(bytes(0, 1000), output.nextPart(10_000).data);
        output.answered(output.nextPart(10_000), 1000L);
        output.write(bytes(1000, 3000), true, () -> true);
        output.report("succeeded", 0, null);
        output.answered(output.nextPart(10_000), 0L);
        assertEquals(-1, output.release());
        assertFalse(output.nextPart(2999).end);
        Output.Part all = output.nextPart(10_000);
        assertArrayEquals(bytes(0, 3000), all.data);
        output.answered(all, 3000L);
        assertEquals(3000, output.release());
    }

    @Test
    void theEndIsNotPutOnBytesThatTheNodeMayHave() {
        Output output = new Output(null, "a", Samples.store(10_000));
        output.write(bytes(0, 3000), true, () -> true);
        output.nextPart(10_000);
        output.report("succeeded", 0, null);
        output.answered(output.nextPart(10_000), 3000L);
        assertEquals(-1, output.release());
        Output.Part last = output.nextPart(10_000);
        assertEquals("3000 true", last.offset + " " + last.end);
        output.answered(last, 3000L);
        assertEquals(3000, output.release());
    }

    @Test
    void whatTheNodeHasCanBeFreedAndTheRestStillGoes() {
        Output output = new Output(null, "a", Samples.store(10_000));
        output.write(bytes(0, 3000), true, () -> true);
        output.answered(output.nextPart(2000), 2000L);
        assertEquals(2000, output.spillUploaded());
        output.write(bytes(3000, 5000), true, () -> true);
        output.report("succeeded", 0, null);
        Output.Part rest = output.nextPart(10_000);
        assertEquals("2000 true", rest.offset + " " + rest.end);
        assertArrayEquals(bytes(2000, 5000), rest.data);
        output.abandon();
        assertEquals(3000, output.release());
    }

    /** An output of which 2,000 bytes were freed while this was the JVM's temporary folder. */
    private static Output freed(Path folder) {
        Output output = new Output(null, "a", Samples.store(10_000));
        output.write(bytes(0, 5000), true, () -> true);
        String before = System.setProperty("java.io.tmpdir", folder.toString());
        try {
            output.answered(output.nextPart(1500), 1500L);
            assertEquals(1500, output.spillUploaded());
            output.answered(output.nextPart(500), 2000L);
            assertEquals(500, output.spillUploaded());
        } finally {
            System.setProperty("java.io.tmpdir", before);
        }
        return output;
    }

    @Test
    void anotherNodeAlsoGetsWhatWasFreed(@TempDir Path folder) {
        Output output = freed(folder);
        output.rewind();
        Output.Part first = output.nextPart(700);
        assertArrayEquals(bytes(0, 700), first.data);
        output.answered(first, 700L);
        assertEquals(0, output.spillUploaded());
        output.report("succeeded", 0, null);
        Output.Part rest = output.nextPart(10_000);
        assertArrayEquals(bytes(700, 5000), rest.data);
        output.answered(rest, 5000L);
        assertEquals(3000, output.release());
        assertEquals(0, folder.toFile().list().length);
    }

    @Test
    void withoutATemporaryFolderTheUploadGoesOnUntilTheNodeChanges(@TempDir Path folder) {
        Output output = freed(folder.resolve("absent"));
        assertArrayEquals(bytes(2000, 5000), output.nextPart(10_000).data);
        output.rewind();
        assertNull(output.nextPart(10_000));
        assertEquals(3000, output.release());
    }

    @Test
    void anUploadThatCannotStartOverIsKeptOpenWhileItIsQuietOrWaitsItsTurn() {
        Output output = new Output(null, "a", Samples.store(10_000));
        output.write(bytes(0, 3000), true, () -> true);
        assertNull(output.nextPart(0));
        output.answered(output.nextPart(3000), 3000L);
        output.spillUploaded();
        assertEquals(0, output.nextPart(10_000).data.length);
        output.write(bytes(3000, 5000), true, () -> true);
        output.report("succeeded", 0, null);
        Output.Part empty = output.nextPart(0);
        assertEquals("3000 0 false", empty.offset + " " + empty.data.length + " " + empty.end);
        output.answered(output.nextPart(1000), 4000L);
        assertEquals(0, output.spillUploaded());
    }

    @Test
    void pastTheBudgetItKeepsTheStartAndTheTail() {
        Output output = new Output(null, "a", Samples.store(1500));
        output.write(bytes(0, 1000), true, () -> true);
        output.write(bytes(1000, 7000), true, () -> true);
        output.write(bytes(7000, 7100), true, () -> true);
        JsonObject report = output.report("succeeded", 0, null).toJson();
        assertArrayEquals(bytes(7100 - 2048, 7100), Base64.getDecoder().decode(Json.text(report, "tail")));
        assertEquals("7100", Json.text(report, "output_bytes"));
        assertArrayEquals(bytes(0, 1500), output.nextPart(10_000).data);
    }
}
