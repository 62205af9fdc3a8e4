package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.Job;
import io.quorate.Run;
import io.quorate.spring.QuorateJob;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;

/** The jobs of {@code @Scheduled} methods through restarts, rolling deploys and rollbacks. */
class SpringDeployTest extends OneNodeWithSpring {
    @Component("tasks")
    @EnableScheduling
    static class Tasks {
        final BlockingQueue<Instant> runs = new LinkedBlockingQueue<>();

        @Scheduled(cron = "${cron:}", fixedDelayString = "${delay:}", initialDelayString = "${initial:}")
        void run() {
            runs.add(Instant.now());
        }
    }

    @Component("old")
    static class Old {
        @Scheduled(cron = "@yearly")
        void removed() {}

        @Scheduled(cron = "@yearly")
        void stopped() {}

        @QuorateJob(name = "annotated", cron = "@yearly")
        void annotated() {}
    }

    @Component("witness")
    static class Witness {
        @Scheduled(cron = "@yearly")
        void run() {}
    }

    @EnableScheduling
    static class Scheduling {}

    private ConfigurableApplicationContext version(Class<?>... beans) throws InterruptedException {
        return ready(plain("deploy", with("quorate.scheduled=true", "quorate.pause-removed-after=1s"), beans));
    }

    private ConfigurableApplicationContext tasks(String name, String... more) throws InterruptedException {
        String[] all = Stream.concat(Stream.of("quorate.scheduled=true"), Arrays.stream(more)).toArray(String[]::new);
        return ready(plain(name, all, Tasks.class));
    }

    private boolean isPaused(String job) {
        return client.getJob(job).get().isPaused();
    }

    @Test
    void aRemovedMethodIsPausedOnceItsLastInstanceIsGoneAndARollbackResumesIt() throws InterruptedException {
        // The pause of this job shows that the new version has looked, and has waited long enough.
        version(Scheduling.class, Witness.class).close();
        ConfigurableApplicationContext old =
                ready(plain("deploy", with("quorate.scheduled=true"), Scheduling.class, Old.class));
        client.pause("deploy.old.stopped");

        ConfigurableApplicationContext newer = version(Scheduling.class);
        Cluster.await("the witness's pause", () -> isPaused("deploy.witness.run"));
        assertFalse(isPaused("deploy.old.removed"));
        old.close();
        Cluster.await("the pause", () -> isPaused("deploy.old.removed"));
        assertFalse(isPaused("annotated"));
        cluster.command("resume", "--group", "deploy");
        client.pause("deploy.old.stopped");
        Cluster.await("the second pause", () -> isPaused("deploy.old.removed") && isPaused("deploy.witness.run"));

        ConfigurableApplicationContext rolledBack = version(Scheduling.class, Old.class, Witness.class);
        // Jobs are resumed in the order of their names, so the witness is the last.
        Cluster.await("the resumes", () -> !isPaused("deploy.old.removed") && !isPaused("deploy.witness.run"));
        assertTrue(isPaused("deploy.old.stopped"));
        newer.close();
        rolledBack.close();
    }

    @Test
    void aNewJobRunsAfterItsInitialDelayAndARestartDoesNotMoveIt() throws InterruptedException {
        Instant before = Instant.now();
        try (ConfigurableApplicationContext first = tasks("rhythm", "delay=P1D", "initial=2500")) {
            assertTrue(Cluster.next(first.getBean(Tasks.class).runs).isAfter(before.plusMillis(2500)));
        }
        Cluster.await("the next due time", () -> client.getJob("rhythm.tasks.run").get().nextAt() != null);
        Job job = client.getJob("rhythm.tasks.run").get();
        assertTrue(job.nextAt().isAfter(before.plus(Duration.ofDays(1))));
        tasks("rhythm", "delay=P1D", "initial=2500").close();
        assertEquals(job.revision(), client.getJob("rhythm.tasks.run").get().revision());
        assertEquals(job.nextAt(), client.getJob("rhythm.tasks.run").get().nextAt());
    }

    @Test
    void anOlderInstanceDoesNotPauseANewJobDuringItsInitialDelay() throws InterruptedException {
        String[] hasty = with("quorate.scheduled=true", "quorate.pause-removed-after=0s");
        try (ConfigurableApplicationContext old = ready(plain("early", hasty, Scheduling.class));
                ConfigurableApplicationContext newer = tasks("early", "delay=P1D", "initial=PT1H")) {
            // Jobs are paused in the order of their names, so the witness is the last.
            ready(plain("early", with("quorate.scheduled=true"), Scheduling.class, Witness.class)).close();
            Cluster.await("the witness's pause", () -> isPaused("early.witness.run"));
            assertFalse(isPaused("early.tasks.run"));
            assertTrue(old.isRunning() && newer.isRunning());
        }
    }

    @Test
    void anInstanceTakesNoRunDuringItsInitialDelay() throws InterruptedException {
        try (ConfigurableApplicationContext oldest = tasks("warming", "delay=P1D", "initial=PT1H");
                ConfigurableApplicationContext warm = tasks("warming", "delay=P1D")) {
            assertEquals(Run.State.SUCCEEDED, finished(client.trigger("warming.tasks.run")).state());
            assertEquals(0, oldest.getBean(Tasks.class).runs.size());
            assertEquals(1, warm.getBean(Tasks.class).runs.size());
        }
    }

    @Test
    void anOldInstanceThatRestartsDoesNotUndoAChangeOfTrigger() throws InterruptedException {
        tasks("change", "delay=P1D").close();
        ConfigurableApplicationContext newer = tasks("change", "cron=0 0 3 1 1 *");
        tasks("change", "delay=P1D").close();
        assertFields("change.tasks.run", "{cron: '0 0 3 1 1 *'}");
        newer.close();
    }
}
