package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.AttemptListener;
import io.quorate.Job;
import io.quorate.JobContext;
import io.quorate.QuorateWorker;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URL;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;

/** A {@code @Scheduled} method whose job gets another name, while both versions are up. */
class RenameTest extends OneNodeWithSpring {
    private static final String EACH_SECOND = "* * * * * *";

    private final List<JobContext> attempts = new CopyOnWriteArrayList<>();

    @EnableScheduling
    static class Scheduling {}

    static class Tasks {
        @Scheduled(cron = "${cron:}", zone = "UTC", fixedRateString = "${rate:}", fixedDelayString = "${delay:}")
        void run() {}
    }

    static class Twice {
        @Scheduled(cron = "${first}", zone = "UTC")
        @Scheduled(cron = "${second:-}", zone = "UTC")
        void run() {}
    }

    static class OtherProfile {
        @Scheduled(cron = EACH_SECOND, zone = "UTC")
        void run() {}
    }

    @BeforeEach
    void forgetAttempts() {
        attempts.clear();
    }

    private ConfigurableApplicationContext version(String group, String bean, Class<?> type, String... more)
            throws InterruptedException {
        String[] all = Stream.concat(Stream.of("quorate.scheduled=true"), Arrays.stream(more)).toArray(String[]::new);
        AnnotationConfigApplicationContext context = unstarted(group, all, Scheduling.class);
        context.registerBean(bean, type);
        context.registerBean(AttemptListener.class, () -> new AttemptListener() {
            @Override
            public void onStart(JobContext attempt) {
                attempts.add(attempt);
            }
        });
        context.refresh();
        return ready(context);
    }

    private static Job job(String group, String name, String method, String cron) {
        return Job.named(group + "." + name).cron(cron, "spring").timezone("UTC")
                .description("@Scheduled in " + group + ": " + Tasks.class.getName() + "." + method);
    }

    private void awaitRuns(String job, int count) {
        int seen = attempts.size();
        Cluster.await("runs of " + job,
                () -> attempts.stream().skip(seen).filter(each -> each.job().equals(job)).count() >= count);
    }

    private List<Instant> dueTimes() {
        return attempts.stream().map(JobContext::dueTime).sorted().collect(Collectors.toList());
    }

    private void assertEachDueTimeRanOnce(Duration interval) {
        List<Instant> times = dueTimes();
        for (int i = 1; i < times.size(); i++) {
            assertEquals(interval, Duration.between(times.get(i - 1), times.get(i)), times.toString());
        }
    }

    @Test
    void aRenamedBeanRunsEachDueTimeOnceThroughADeployAndARollback() throws InterruptedException {
        ConfigurableApplicationContext old = version("bean", "before", Tasks.class, "rate=700");
        try (Warnings warnings = new Warnings()) {
            ConfigurableApplicationContext newer = version("bean", "after", Tasks.class, "rate=700");
            awaitRuns("bean.before.run", 3);
            old.close();
            awaitRuns("bean.after.run", 2);
            ConfigurableApplicationContext rolledBack = version("bean", "before", Tasks.class, "rate=700");
            awaitRuns("bean.after.run", 2);
            newer.close();
            awaitRuns("bean.before.run", 2);
            rolledBack.close();
            assertEachDueTimeRanOnce(Duration.ofMillis(700));
            assertTrue(warnings.have("Job bean.after.run waits for [bean.before.run]"));
        }
    }

    @Test
    void aRenamedMethodRunsEachDueTimeOnce() throws InterruptedException {
        QuorateWorker old = ready(QuorateWorker.builder(app, "method")
                .job(job("method", "tasks.gone", "gone", EACH_SECOND), attempts::add));
        ConfigurableApplicationContext newer = version("method", "tasks", Tasks.class, "cron=" + EACH_SECOND);
        awaitRuns("method.tasks.gone", 2);
        old.close();
        awaitRuns("method.tasks.run", 2);
        newer.close();
        assertNoDueTimeRanTwice();
    }

    @Test
    void aRenamedFixedDelayKeepsItsNextDueTime() throws InterruptedException {
        ConfigurableApplicationContext old = version("delay", "before", Tasks.class, "delay=P1D");
        Cluster.await("the first run", () -> !attempts.isEmpty());
        Cluster.await("the next due time", () -> isFarAhead("delay.before.run"));
        Instant next = client.getJob("delay.before.run").get().nextAt();
        ConfigurableApplicationContext newer = version("delay", "after", Tasks.class, "delay=P1D");
        old.close();
        Cluster.await("the new job's due time", () -> isFarAhead("delay.after.run"));
        newer.close();
        assertEquals(1, attempts.size());
        assertEquals(next, client.getJob("delay.after.run").get().nextAt());
    }

    private boolean isFarAhead(String job) {
        Instant next = client.getJob(job).get().nextAt();
        return next != null && next.isAfter(Instant.now().plusSeconds(3600));
    }

    @Test
    void anAnnotationThatMovesUpRunsEachDueTimeOnce() throws InterruptedException {
        QuorateWorker old = ready(QuorateWorker.builder(app, "shift")
                .job(job("shift", "tasks.run", "run", "0 0 0 1 1 *"), attempts::add)
                .job(job("shift", "tasks.run-2", "run", EACH_SECOND), attempts::add));
        awaitRuns("shift.tasks.run-2", 1);
        ConfigurableApplicationContext newer = version("shift", "tasks", Tasks.class, "cron=" + EACH_SECOND);
        awaitRuns("shift.tasks.run", 3);
        old.close();
        newer.close();
        assertNoDueTimeRanTwice();
    }

    /** A version whose one method has these annotations. */
    private QuorateWorker annotations(String group, Duration patience, String... crons) throws InterruptedException {
        QuorateWorker.Builder builder =
                QuorateWorker.builder(app, group).pauseUnserved("@Scheduled in " + group, patience,
                        (old, own) -> true, (old, own) -> old.description().equals(own.description()));
        for (int i = 0; i < crons.length; i++) {
            builder.job(job(group, i == 0 ? "tasks.run" : "tasks.run-" + (i + 1), "run", crons[i]), attempts::add);
        }
        return ready(builder);
    }

    private boolean isPaused(String job) {
        return client.getJob(job).get().isPaused();
    }

    @Test
    void anOldInstanceThatRestartsLeavesAnAnnotationThatMovedDownRunning() throws InterruptedException {
        String cron = "*/2 * * * * *";
        Duration patience = Duration.ofMinutes(2);
        annotations("front", patience, cron).close();
        attempts.clear();
        QuorateWorker newer = annotations("front", patience, "0 0 0 1 1 *", cron);
        awaitRuns("front.tasks.run-2", 1);
        QuorateWorker restarted = annotations("front", patience, cron);
        assertFalse(isPaused("front.tasks.run") || isPaused("front.tasks.run-2"));
        awaitRuns("front.tasks.run-2", 1);
        restarted.close();
        newer.close();
        assertEachDueTimeRanOnce(Duration.ofSeconds(2));
    }

    @Test
    void theOldJobOfAnAnnotationThatMovedUpStaysPausedAndSaysWhy() throws InterruptedException {
        Duration patience = Duration.ofMillis(30);
        QuorateWorker old = annotations("again", patience, "0 0 0 1 1 *", EACH_SECOND);
        QuorateWorker newer = annotations("again", patience, EACH_SECOND);
        Cluster.await("the wait", () -> old.status().waits().toString().contains("run-2 waits for a rollback"));
        awaitRuns("again.tasks.run", 3);
        assertTrue(isPaused("again.tasks.run-2"));
        assertTrue(cluster.command("why", "again.tasks.run-2").contains("its schedule has gone to again.tasks.run"));
        old.close();
        newer.close();
    }

    @Test
    void aNewScheduleLeavesAnotherBeanOfTheSameClassRunning() throws InterruptedException {
        QuorateWorker old = ready(QuorateWorker.builder(app, "beans")
                .job(job("beans", "tasks.run", "run", "0 0 0 1 1 *"), attempts::add)
                .job(job("beans", "other.run", "run", EACH_SECOND), attempts::add));
        version("beans", "tasks", Tasks.class, "cron=" + EACH_SECOND).close();
        assertFalse(isPaused("beans.other.run"));
        old.close();
    }

    @Test
    void pausingTheOldJobHandsItsWorkToTheCanary() throws InterruptedException {
        QuorateWorker old = removed("early", EACH_SECOND);
        ConfigurableApplicationContext canary = version("early", "tasks", Tasks.class, "cron=" + EACH_SECOND);
        awaitRuns("early.tasks.gone", 1);
        client.pause("early.tasks.gone");
        awaitRuns("early.tasks.run", 2);
        canary.close();
        old.close();
        assertEachDueTimeRanOnce(Duration.ofSeconds(1));
    }

    @Test
    void aCutOverThatStartsPausedRunsOnlyTheTimesAfterTheOldInstances() throws InterruptedException {
        ConfigurableApplicationContext newer =
                version("first", "tasks", Tasks.class, "cron=" + EACH_SECOND, "quorate.start-paused=true");
        Instant stopped = Instant.now().truncatedTo(ChronoUnit.SECONDS).plusSeconds(2);
        Cluster.await("later due times", () -> Instant.now().isAfter(stopped.plusSeconds(1)));
        assertEquals(0, attempts.size());
        cluster.command("resume", "--group", "first", "--from", stopped.toString());
        awaitRuns("first.tasks.run", 3);
        newer.close();
        assertEquals(stopped, dueTimes().get(0));
        assertEachDueTimeRanOnce(Duration.ofSeconds(1));
        // Neither a restart nor the removal of the property pauses it again.
        version("first", "tasks", Tasks.class, "cron=" + EACH_SECOND, "quorate.start-paused=true").close();
        version("first", "tasks", Tasks.class, "cron=" + EACH_SECOND).close();
        assertFalse(isPaused("first.tasks.run"));
    }

    @Test
    void deletingTheOldJobEndsTheWaitAndRepeatsNoDueTime() throws InterruptedException {
        QuorateWorker old = ready(QuorateWorker.builder(app, "deleted")
                .job(job("deleted", "tasks.gone", "gone", EACH_SECOND), attempts::add));
        try (Warnings warnings = new Warnings()) {
            QuorateWorker newer = annotations("deleted", Duration.ofMinutes(2), EACH_SECOND);
            Cluster.await("the wait", () -> warnings.have("waits for [deleted.tasks.gone]"));
            awaitRuns("deleted.tasks.gone", 1);
            client.deleteJob("deleted.tasks.gone");
            awaitRuns("deleted.tasks.run", 1);
            newer.close();
        }
        old.close();
        assertNoDueTimeRanTwice();
    }

    private QuorateWorker removed(String group, String cron) throws InterruptedException {
        return ready(QuorateWorker.builder(app, group).job(job(group, "tasks.gone", "gone", cron), attempts::add));
    }

    private List<Instant> dueTimes(String job) {
        return attempts.stream().filter(each -> each.job().equals(job)).map(JobContext::dueTime)
                .collect(Collectors.toList());
    }

    @Test
    void aMethodWithANewNameAndANewScheduleWaitsForTheOldInstances() throws InterruptedException {
        QuorateWorker old = removed("both", EACH_SECOND);
        try (Warnings warnings = new Warnings()) {
            ConfigurableApplicationContext newer = version("both", "tasks", Tasks.class, "rate=200");
            awaitRuns("both.tasks.gone", 5);
            assertEquals(0, dueTimes("both.tasks.run").size());
            old.close();
            awaitRuns("both.tasks.run", 2);
            newer.close();
            assertTrue(isPaused("both.tasks.gone"));
            assertTrue(Collections.min(dueTimes("both.tasks.run"))
                    .isAfter(Collections.max(dueTimes("both.tasks.gone")).minusMillis(200)));
            assertTrue(warnings.have("run its due times with `quorate backfill both.tasks.run --from"));
        }
    }

    @Test
    void aNewFixedRateRunsTheDueTimeThatPassedWhileItWaited() throws InterruptedException {
        assertRunsItsStartAfterTheWait("owed-rate", "rate=P1D");
    }

    @Test
    void aNewFixedDelayRunsTheDueTimeThatPassedWhileItWaited() throws InterruptedException {
        assertRunsItsStartAfterTheWait("owed-delay", "delay=P1D");
    }

    private void assertRunsItsStartAfterTheWait(String group, String schedule) throws InterruptedException {
        String job = group + ".tasks.run";
        QuorateWorker old = removed(group, EACH_SECOND);
        ConfigurableApplicationContext first = version(group, "tasks", Tasks.class, schedule);
        Instant start = Instant.parse(fields(job).get("start").getAsString());
        Cluster.await("a later run", () -> dueTimes().stream().anyMatch(start::isBefore));
        assertTrue(isPaused(job));
        // The instance that ends a wait may have started after the due time.
        first.close();
        ConfigurableApplicationContext last = version(group, "tasks", Tasks.class, schedule);
        old.close();
        Cluster.await("the next due time", () -> isFarAhead(job) && !dueTimes(job).isEmpty());
        last.close();
        assertEquals(Collections.singletonList(start), dueTimes(job));
    }

    @Test
    void aMethodOfAnotherProfileIsNotWaitedFor() throws InterruptedException {
        ConfigurableApplicationContext other = version("mixed", "other", OtherProfile.class);
        ConfigurableApplicationContext newer = version("mixed", "tasks", Tasks.class, "cron=" + EACH_SECOND);
        assertFalse(client.getJob("mixed.tasks.run").get().isPaused());
        awaitRuns("mixed.tasks.run", 1);
        newer.close();
        other.close();
    }

    @Test
    void aJobWaitsForAsLongAsOldInstancesStayAndSaysSo() throws InterruptedException {
        QuorateWorker staying = removed("stay", EACH_SECOND);
        ConfigurableApplicationContext newer =
                version("stay", "tasks", Tasks.class, "cron=" + EACH_SECOND, "quorate.pause-removed-after=10ms");
        awaitRuns("stay.tasks.gone", 4);
        assertEquals(0, dueTimes("stay.tasks.run").size());
        String why = cluster.command("why", "stay.tasks.run");
        assertTrue(why.contains("it waits for stay.tasks.gone"), why);
        staying.close();
        awaitRuns("stay.tasks.run", 1);
        newer.close();
        assertNoDueTimeRanTwice();
    }

    @Test
    void jobsThatWereResumedSideBySideNeverWaitForEachOtherAgain() throws InterruptedException {
        String[] settings = {"cron=" + EACH_SECOND, "quorate.pause-removed-after=10ms"};
        ConfigurableApplicationContext eu = version("sides", "eu", Tasks.class, settings);
        ConfigurableApplicationContext us = version("sides", "us", Tasks.class, settings);
        assertTrue(isPaused("sides.us.run"));
        client.resume("sides.us.run");
        us.close();
        Cluster.await("the pause", () -> isPaused("sides.us.run"));
        us = version("sides", "us", Tasks.class, settings);
        awaitRuns("sides.us.run", 1);
        assertFalse(isPaused("sides.eu.run"));
        eu.close();
        Cluster.await("the other pause", () -> isPaused("sides.eu.run"));
        eu = version("sides", "eu", Tasks.class, settings);
        awaitRuns("sides.eu.run", 1);
        assertFalse(isPaused("sides.us.run"));
        eu.close();
        us.close();
    }

    @Test
    void aJobThatCannotHoldItsDueTimesResumesAndRecordsTheOldestAsMissed() throws IOException, InterruptedException {
        // It has room for 20 runs, and its selector keeps them from starting.
        client.putJob(Job.named("wide").description("wide").every(Duration.ofMillis(100)).shards(1000)
                .selector("rack", "none").handler("wide", "wide").paused(true));
        QuorateWorker worker = ready(QuorateWorker.builder(app, "wide").handler("wide", attempts::add)
                .pauseUnserved("wide", Duration.ZERO));
        Instant served = Instant.now();
        Cluster.await("over 20 due times", () -> Instant.now().isAfter(served.plusMillis(2100)));
        try {
            HttpURLConnection pause =
                    (HttpURLConnection) new URL(cluster.servers() + "/v1/jobs/wide/pause").openConnection();
            pause.setRequestMethod("POST");
            pause.setRequestProperty("Authorization", "Bearer " + token);
            pause.setRequestProperty("Quorate-Actor", "no instance has its code");
            assertEquals(200, pause.getResponseCode());
            Cluster.await("the record", () -> cluster.command("runs", "wide", "--state", "skipped").contains("missed"));
            assertFalse(isPaused("wide"));
        } finally {
            worker.close();
            client.deleteJob("wide");
        }
    }

    private void assertNoDueTimeRanTwice() {
        List<Instant> times = dueTimes();
        assertEquals(times.stream().distinct().collect(Collectors.toList()), times);
    }

    @Test
    void ofTwoNewNamesThatWaitOnlyOneTakesOver() throws InterruptedException {
        QuorateWorker old = removed("three", EACH_SECOND);
        ConfigurableApplicationContext canary = version("three", "second", Tasks.class, "cron=" + EACH_SECOND);
        // The canary cannot take over while it is away, and the cluster still counts it as serving its job.
        QuorateWorker slow = ready(QuorateWorker.builder(app, "three").handler("three.second.run", attempts::add));
        canary.close();
        ConfigurableApplicationContext last = version("three", "third", Tasks.class, "cron=" + EACH_SECOND);
        old.close();
        Instant gone = Instant.now();
        Cluster.await("two checks", () -> Instant.now().isAfter(gone.plusMillis(2500)));
        assertTrue(isPaused("three.third.run"));
        slow.close();
        awaitRuns("three.third.run", 1);
        last.close();
        assertNoDueTimeRanTwice();
    }

    @Test
    void twoAnnotationsThatBecomeOneRunEachDueTimeOnce() throws InterruptedException {
        String[] apart = {"first=0/2 * * * * *", "second=1/2 * * * * *", "quorate.pause-removed-after=4s"};
        ConfigurableApplicationContext old = version("merge", "tasks", Twice.class, apart);
        awaitRuns("merge.tasks.run-2", 1);
        ConfigurableApplicationContext newer = version("merge", "tasks", Twice.class, "first=" + EACH_SECOND);
        awaitRuns("merge.tasks.run", 3);
        ConfigurableApplicationContext restarted = version("merge", "tasks", Twice.class, apart);
        awaitRuns("merge.tasks.run", 3);
        assertNoDueTimeRanTwice();
        old.close();
        newer.close();
        awaitRuns("merge.tasks.run-2", 2);
        restarted.close();
        assertNoDueTimeRanTwice();
    }

    @Test
    void aCanaryThatReturnsAfterItsRollbackRepeatsNoDueTime() throws InterruptedException {
        String[] apart = {"first=0/2 * * * * *", "second=1/2 * * * * *"};
        ConfigurableApplicationContext old = version("canary", "tasks", Twice.class, "first=" + EACH_SECOND);
        version("canary", "tasks", Twice.class, apart).close();
        Cluster.await("the rollback", () -> fields("canary.tasks.run").get("cron").getAsString().equals(EACH_SECOND));
        ConfigurableApplicationContext returned = version("canary", "tasks", Twice.class, apart);
        awaitRuns("canary.tasks.run", 4);
        returned.close();
        old.close();
        assertNoDueTimeRanTwice();
    }

    @Test
    void afterAllInstancesWereDownACronMethodStartsWithItsNewestTime() throws InterruptedException {
        version("down", "tasks", Tasks.class, "cron=*/2 * * * * *").close();
        Instant stopped = Instant.now();
        attempts.clear();
        Cluster.await("two due times", () -> Instant.now().isAfter(stopped.plusMillis(4200)));
        ConfigurableApplicationContext back = version("down", "tasks", Tasks.class, "cron=*/2 * * * * *");
        Cluster.await("a run", () -> !attempts.isEmpty());
        back.close();
        assertTrue(dueTimes().get(0).isAfter(stopped.plusSeconds(2)), stopped + " " + dueTimes());
    }
}
