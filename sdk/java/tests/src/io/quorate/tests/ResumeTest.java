package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;

import io.quorate.Job;
import io.quorate.QuorateWorker;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** A job that was paused for want of a worker, when its handler comes back. */
class ResumeTest extends OneNode {
    private final List<QuorateWorker> workers = new ArrayList<>();

    @AfterEach
    void closeWorkers() {
        workers.forEach(QuorateWorker::close);
    }

    @Test
    void noDueTimeIsLostBetweenTheEndOfTheInitialDelayAndTheResume() throws InterruptedException {
        Job job = Job.named("back").description("mark").every(Duration.ofMillis(100));
        client.putJob(job.handler("returning", "back"));
        QuorateWorker without = ready(QuorateWorker.builder(app, "returning").pauseUnserved("mark", Duration.ZERO));
        workers.add(without);
        Cluster.await("the pause", () -> client.getJob("back").get().isPaused());
        without.close();

        BlockingQueue<Instant> dueTimes = new LinkedBlockingQueue<>();
        Duration delay = Duration.ofMillis(1500);
        workers.add(QuorateWorker.builder(app, "returning").pauseUnserved("mark", Duration.ofMinutes(2))
                .job(job, delay, attempt -> dueTimes.add(attempt.dueTime())).start());
        long served = Instant.now().plus(delay).toEpochMilli();
        Instant first = Instant.ofEpochMilli((served / 100 + 1) * 100);
        Instant due = Cluster.next(dueTimes);
        while (due.isBefore(first)) {
            due = Cluster.next(dueTimes);
        }
        assertEquals(first, due);
    }
}
