package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.Job;
import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.QuorateException;
import io.quorate.QuorateWorker;
import io.quorate.Round;
import io.quorate.Run;
import io.quorate.Timer;
import io.quorate.TimerStatus;
import io.quorate.Trigger;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Test;

class ClientTest extends OneNode {
    private static final Instant LATER = Instant.parse("2099-01-01T00:00:00Z");

    private static Job job(String name) {
        return Job.named(name).handler("nobody", "nothing");
    }

    private static String code(Runnable call) {
        return assertThrows(QuorateException.class, call::run).code();
    }

    @Test
    void createRefusesATakenNameAndPutOverwrites() {
        String name = "a b+c?%";
        assertEquals(LATER, client.createJob(job(name).at(LATER)).nextAt());
        assertEquals("precondition_failed", code(() -> client.createJob(job(name))));
        assertTrue(client.pause(name).isPaused());
        Job read = client.putJob(job(name).cron("0 0 9 ? * 2", "spring"));
        assertTrue(read.isPaused());
        assertTrue(client.putJob(read.every(Duration.ofDays(1))).revision() > read.revision());
        assertFalse(client.resume(name).isPaused());
        client.deleteJob(name);
        client.deleteJob(name);
        assertFalse(client.getJob(name).isPresent());
        assertTrue(client.undeleteJob(name).isPaused());
        assertEquals("not_found", code(() -> client.undeleteJob(name)));
    }

    @Test
    void refusalsKeepTheirCodeAndDetail() {
        assertTrue(assertThrows(QuorateException.class, () -> client.putJob(job("bad").cron("61 * * * *")))
                .getMessage().contains("61"));
        assertEquals("forbidden", code(() -> client.putJob(job("bad").shell("true"))));
        assertEquals("unauthorized",
                code(() -> new QuorateClient(QuorateCluster.of(cluster.servers(), "wrong")).putJob(job("bad"))));
        assertEquals("not_found", code(() -> client.cancelTimer("misspelt", "key")));
    }

    @Test
    void aTriggerWithAKeyMakesOneRunInItsNamespace() {
        QuorateClient shop = new QuorateClient(app.withNamespace("商店"), Cluster.PATIENCE);
        shop.putJob(job("manual"));
        Run run = shop.trigger("manual", "x", "键");
        assertEquals(run.id(), shop.trigger("manual", "x", "键").id());
        assertEquals(1, shop.runs("manual", 10).size());
        assertEquals(Run.State.CANCELLED, shop.cancelRun(run.id()).state());
        assertFalse(client.getJob("manual").isPresent());
    }

    @Test
    void timersAreMovedAndCancelledByVersion() {
        String key = "acme/../会 议+1";
        client.putJob(job("timed"));
        client.putTimer("timed", Timer.at(key, LATER).version(2).payload("new").expires(LATER.plusSeconds(1)));
        TimerStatus timer = client.putTimer("timed", Timer.at(key, LATER.minusSeconds(5)).version(1));
        assertEquals(Arrays.asList(key, LATER, "new", 2L),
                Arrays.asList(timer.key(), timer.at(), timer.payload(), timer.version()));
        assertEquals(TimerStatus.State.PENDING, client.cancelTimer("timed", key, 1).get().state());
        assertEquals(TimerStatus.State.CANCELLED, client.cancelTimer("timed", key).get().state());
        assertFalse(client.getTimer("timed", "unknown").isPresent());
        assertFalse(client.cancelTimer("timed", "overtaken").isPresent());
        assertEquals(TimerStatus.State.CANCELLED, client.cancelTimer("timed", "overtaken", 2).get().state());
        assertEquals(TimerStatus.State.CANCELLED,
                client.putTimer("timed", Timer.at("overtaken", LATER).version(1)).state());
    }

    @Test
    void aTimerRecursInItsOwnZone() {
        client.putJob(job("greet"));
        TimerStatus timer = client.putTimer("greet", Timer.cron("ann", "0 9 1 1 *").timezone("Asia/Shanghai"));
        assertEquals(Arrays.asList("0 9 1 1 *", "Asia/Shanghai", "-01-01T01:00:00Z"),
                Arrays.asList(timer.cron(), timer.timezone(), timer.at().toString().substring(4)));
    }

    @Test
    void aTimerExpiresSomeTimeAfterItIsDue() {
        client.putJob(job("late"));
        client.pause("late");
        Instant past = Instant.now().minusSeconds(3600);
        client.putTimer("late", Timer.at("patient", past).expiresAfter(Duration.ofDays(1)));
        client.putTimer("late", Timer.at("hasty", past).expiresAfter(Duration.ofMinutes(1)));
        client.resume("late");
        Cluster.await("its expiry", () -> client.getTimer("late", "hasty").get().state() == TimerStatus.State.EXPIRED);
        assertEquals(TimerStatus.State.PENDING, client.getTimer("late", "patient").get().state());
    }

    @Test
    void aRoundIsReadByItsDueTimeOrByARun() throws InterruptedException {
        Instant due = Instant.parse("2024-03-04T18:00:00Z");
        CountDownLatch extracted = new CountDownLatch(1);
        try (QuorateWorker worker = ready(QuorateWorker.builder(app, "rounds")
                .job(Job.named("extract"), context -> extracted.await())
                .job(Job.named("load").after("extract"), context -> context.setResult(7)))) {
            Run first = client.trigger(Trigger.of("load").at(due).round());
            Round open = client.round(first);
            extracted.countDown();
            assertFalse(open.isFinished());
            assertEquals("load: waiting", open.steps().get(1).toString());
            Cluster.await("the round's end on " + worker.name(), () -> client.round("load", due).isFinished());
        }
        Round round = client.round("load");
        assertEquals(Arrays.asList(due, Round.State.SUCCEEDED), Arrays.asList(round.dueTime(), round.state()));
        assertEquals("[extract: succeeded, load: succeeded]", round.steps().toString());
        assertEquals("[7]", client.getResults(round.steps().get(1).run()).get().resultsJson());
        assertEquals("not_found", code(() -> client.round("misspelt")));
    }
}
