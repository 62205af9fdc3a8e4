package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonParser;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

class RefusalsTest {
    private final Set<String> stored = new HashSet<>();

    private static List<Job> jobs(String... names) {
        return Arrays.stream(names).map(Job::named).collect(Collectors.toList());
    }

    private static QuorateException problem(int status, String more) {
        return QuorateException.of(status, JsonParser.parseString("{code: x, " + more + "}").getAsJsonObject());
    }

    /** Takes all or none, as the cluster does. Only some of its refusals have an index. */
    private void declare(List<Job> batch) {
        List<String> names = batch.stream().map(Job::name).collect(Collectors.toList());
        if (names.contains("invalid")) {
            int index = names.indexOf("invalid");
            throw problem(422, "detail: '[" + index + "].cron: bad', index: " + index);
        }
        if (names.contains("taken")) {
            throw problem(409, "detail: 'it exists'");
        }
        if (names.contains("child") && !names.contains("parent") && !stored.contains("parent")) {
            throw problem(422, "detail: 'no parent', index: " + names.indexOf("child"));
        }
        stored.addAll(names);
    }

    @Test
    void onlyTheBadJobsAreLeftOutEvenIfAChildIsPartedFromItsParent() {
        List<String> refused = Refusals.isolate(jobs("child", "invalid", "a", "taken", "b", "parent"), this::declare);
        assertEquals(Arrays.asList("job \"invalid\": cron: bad", "job \"taken\": it exists"), refused);
        assertEquals(new HashSet<>(Arrays.asList("child", "a", "b", "parent")), stored);
    }

    @Test
    void goodJobsGoInOneCall() {
        List<Integer> sizes = new ArrayList<>();
        assertTrue(Refusals.isolate(jobs("a", "b", "c"), batch -> sizes.add(batch.size())).isEmpty());
        assertEquals(Collections.singletonList(3), sizes);
    }

    @Test
    void anOutageOrABadTokenIsNotBlamedOnAJob() {
        for (int status : new int[] {503, 401}) {
            assertThrows(QuorateException.class, () -> Refusals.isolate(jobs("a", "b"), batch -> {
                throw problem(status, "detail: no");
            }));
        }
    }
}
