package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.Arrays;
import java.util.Collections;
import org.junit.jupiter.api.Test;

class PredecessorsTest {
    private static final Job OWN = job("a.run", "@daily");
    private static final Job OLD = job("a.run-2", "@daily");

    private static Job job(String name, String cron) {
        return Job.named(name).cron(cron, "spring").description("Tasks.run");
    }

    private static int duplicates(Job... stored) {
        return new Predecessors(Collections.singletonList(OWN), job -> true).duplicates(Arrays.asList(stored)).size();
    }

    @Test
    void aDuplicateHasTheMethodAndTheScheduleOfAnActiveJob() {
        assertEquals(1, duplicates(OWN, OLD));
        assertEquals(0, duplicates(OWN.paused(true), OLD));
        assertEquals(0, duplicates(OWN, OLD.paused(true)));
        assertEquals(0, duplicates(OWN, OLD.description("Other.run")));
        assertEquals(0, duplicates(OWN, job("a.run-2", "@hourly")));
    }

    @Test
    void anotherBeanOfTheSameClassIsNoDuplicate() {
        assertEquals(0, duplicates(OWN, job("b.run", "@daily")));
    }

    @Test
    void aVersionWhoseDeclarationWasNotTakenFindsNone() {
        assertEquals(0, duplicates(job("a.run", "@hourly"), job("a.run-2", "@hourly")));
    }
}
