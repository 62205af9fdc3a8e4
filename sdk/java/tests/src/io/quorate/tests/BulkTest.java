package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.Counts;
import io.quorate.Job;
import io.quorate.QuorateClient;
import io.quorate.QuorateException;
import io.quorate.Timer;
import io.quorate.TimerStatus;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Any number of jobs and timers. */
class BulkTest extends OneNode {
    private static final Instant LATER = Instant.parse("2099-01-01T00:00:00Z");

    private static Job job(String name) {
        return Job.named(name).handler("nobody", "nothing");
    }

    private static <T> List<T> many(int count, IntFunction<T> item) {
        return IntStream.range(0, count).mapToObj(item).collect(Collectors.toCollection(ArrayList::new));
    }

    private static String repeat(String text, int times) {
        return String.join("", Collections.nCopies(times, text));
    }

    private static QuorateException assertFails(String start, Executable call) {
        QuorateException failure = assertThrows(QuorateException.class, call);
        assertTrue(failure.getMessage().startsWith(start), failure.getMessage());
        return failure;
    }

    @Test
    void jobsGoParentsFirstPastTheSizeOfARequest() {
        client.putJob(job("stored"));
        List<Job> jobs = many(20_001, index -> job("many-" + index));
        jobs.add(0, job("child").after("many-20000", "stored"));
        jobs.add(0, job("grandchild").after("child"));
        Counts counts = client.putJobs(jobs);
        assertEquals("20003 created, 0 updated, 0 unchanged", counts.toString());
        assertTrue(counts.warnings().get(0).startsWith("many-0: "));
        assertTrue(counts.warnings().get(counts.warnings().size() - 1).startsWith("grandchild: "));
        assertEquals(1500, client.jobs("many-1", 1500).stream().map(Job::name).distinct().count());
    }

    @Test
    void wideJobsKeepWithinTheValuesOfARequest() {
        String[] shards = many(1000, Integer::toString).toArray(new String[0]);
        List<Job> jobs = many(1001, index -> job("wide-" + index).shards(shards));
        jobs.add(job("large").shards(many(1000, index -> index + repeat("\"", 1000)).toArray(new String[0])));
        assertEquals(1002, client.putJobs(jobs).created());
    }

    @Test
    void aRefusedJobIsNamedByTheCallersIndexAndTheCallCanBeRepeated() {
        List<Job> jobs = many(2002, index -> job("part-" + index));
        jobs.add(0, job("bad").after("part-0").retries(101));
        List<Long> progress = new ArrayList<>();
        QuorateException failure = assertFails("it stopped after writing 2000 jobs: job \"bad\" at index 0: retries",
                () -> client.putJobs(jobs, progress::add));
        assertEquals(Arrays.asList("invalid", 422), Arrays.asList(failure.code(), failure.status()));
        assertEquals(Collections.singletonList(2000L), progress);
        assertEquals(2000, failure.written());
        jobs.set(0, job("bad").after("part-0"));
        jobs.set(1, job("part-0").retries(1));
        assertEquals("3 created, 1 updated, 1999 unchanged", client.putJobs(jobs).toString());
    }

    @Test
    void aNameTwiceOrACycleWritesNothing() {
        List<Job> jobs = many(2001, index -> job("none-" + index));
        jobs.add(job("none-0"));
        assertEquals("job \"none-0\" is given twice",
                assertThrows(IllegalArgumentException.class, () -> client.putJobs(jobs)).getMessage());
        jobs.set(2001, job("a").after("b"));
        jobs.add(job("b").after("a"));
        assertTrue(assertThrows(IllegalArgumentException.class, () -> client.putJobs(jobs)).getMessage()
                .startsWith("job \"a\" is in a cycle"));
        assertFalse(client.getJob("none-0").isPresent());
    }

    @Test
    void oneNameMayStandInTwoNamespaces() {
        Job other = Job.fromJson("{\"name\": \"twin\", \"namespace\": \"other\"}").handler("nobody", "nothing");
        assertEquals(2, client.putJobs(Arrays.asList(job("twin"), other)).created());
    }

    @Test
    void timersGoPastTheBytesOfARequestAndTheSizeOfAPage() {
        String payload = repeat("账", 2600);
        client.putJob(job("long"));
        assertEquals(1100,
                client.putTimers("long", many(1100, key -> Timer.at("a/" + key, LATER).payload(payload))).created());
        assertEquals(1050, client.timers("long", "a/", 1050).stream().map(TimerStatus::key).distinct().count());
        assertEquals(1100, client.cancelTimers("long", "a/"));
    }

    @Test
    void tenThousandTimersAreAllOrNoneAndMoreStopAtThePartThatFails() {
        client.putJob(job("remind"));
        List<Timer> timers = many(10_002, key -> Timer.at("k" + key, LATER));
        timers.add(9999, Timer.cron("bad", "61 * * * *"));
        assertEquals(0,
                assertFails("timer \"bad\" at index 9999: cron: ", () -> client.putTimers("remind", timers)).written());
        assertEquals(Collections.emptyList(), client.timers("remind", null, 1));
        timers.add(timers.remove(9999));
        assertFails("it stopped after writing 10000 timers: timer \"bad\" at index 10002: cron: ",
                () -> client.putTimers("remind", timers));
        assertEquals("2 created, 0 updated, 10000 unchanged",
                client.putTimers("remind", timers.subList(0, 10_002)).toString());
    }

    @Test
    void anOutageBetweenPartsDoesNotSayThatNothingChanged() throws IOException {
        client.putJob(job("cut"));
        List<Timer> timers = many(10_001, key -> Timer.at("k" + key, LATER));
        try (QuorateClient hasty = new QuorateClient(app, Duration.ZERO)) {
            QuorateException failure = assertFails("it stopped after writing 10000 timers: ",
                    () -> hasty.putTimers("cut", timers, written -> cluster.kill(0)));
            assertEquals("outcome_unknown", failure.code());
            assertEquals(10_000, failure.written());
            assertEquals("unreachable",
                    assertThrows(QuorateException.class, () -> hasty.putTimers("cut", timers)).code());
        } finally {
            cluster.kill(0);
            cluster.start();
        }
        assertEquals("1 created, 0 updated, 10000 unchanged", client.putTimers("cut", timers).toString());
    }
}
