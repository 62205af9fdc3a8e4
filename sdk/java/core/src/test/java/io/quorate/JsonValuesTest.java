package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonParser;
import java.math.BigDecimal;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.Test;

class JsonValuesTest {
    @Test
    void plainValuesComeBackWithEveryDigit() {
        BigDecimal rate = new BigDecimal("7.10000000000000000001");
        String json = JsonValues.write(
                Arrays.asList(Collections.singletonMap("对", null), new long[] {Long.MAX_VALUE}, rate, true, "<\"\n"));
        assertEquals("[{\"对\":null},[9223372036854775807],7.10000000000000000001,true,\"<\\\"\\n\"]", json);
        List<Object> read = JsonValues.readList(JsonParser.parseString(json).getAsJsonArray());
        assertEquals(Arrays.asList(Collections.singletonMap("对", null),
                Collections.singletonList(BigDecimal.valueOf(Long.MAX_VALUE)), rate, true, "<\"\n"), read);
        assertThrows(UnsupportedOperationException.class, read::clear);
    }

    @Test
    void whatIsNotJsonIsNamed() {
        List<Object> cycle = new ArrayList<>();
        cycle.add(cycle);
        refused("contains itself", cycle);
        refused("java.time.Instant", Collections.singleton(Instant.EPOCH));
        refused("NaN", Double.NaN);
    }

    private static void refused(String words, Object value) {
        String message = assertThrows(IllegalArgumentException.class, () -> JsonValues.write(value)).getMessage();
        assertTrue(message.contains(words), message);
    }
}
