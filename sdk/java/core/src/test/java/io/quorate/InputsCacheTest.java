package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.Test;

class InputsCacheTest {
    private final List<String> asked = new ArrayList<>();

    @Test
    void eachVersionIsFetchedOnceWhileItIsAmongTheLatest() {
        InputsCache cache = new InputsCache(run -> {
            asked.add(run);
            return Collections.emptyMap();
        });
        for (String version : new String[] {"a", "a", "b", "a"}) {
            cache.get("1-1", version, () -> false);
        }
        assertEquals(2, asked.size());
        for (int number = 0; number < InputsCache.CACHED_RUNS; number++) {
            cache.get("2-" + number, "a", () -> false);
        }
        cache.get("1-1", "a", () -> false);
        assertEquals(3, Collections.frequency(asked, "1-1"));
    }

    @Test
    void aFetchIsRepeatedUntilTheAttemptIsStopped() {
        InputsCache cache = new InputsCache(run -> {
            asked.add(run);
            throw QuorateException.unanswered("no answer", false, null);
        });
        assertEquals("cannot get the inputs of run 1-1: no answer",
                assertThrows(QuorateException.class, () -> cache.get("1-1", "a", () -> asked.size() == 2))
                        .getMessage());
    }
}
