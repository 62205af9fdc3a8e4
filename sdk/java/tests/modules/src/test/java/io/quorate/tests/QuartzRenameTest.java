package io.quorate.tests;

import static io.quorate.tests.QuartzJobs.STARTED;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.quartz.JobBuilder.newJob;

import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.quartz.JobExecutionContext;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.TriggerKey;

/** Quartz jobs and triggers that change while both versions are up. */
class QuartzRenameTest extends QuartzFixture {
    @Test
    void aTriggerThatGetsARemovedTriggersScheduleDoesNotFireBesideIt() throws Exception {
        Scheduler newer = scheduler();
        for (Scheduler each : Arrays.asList(scheduler, newer)) {
            each.scheduleJob(job(QuartzJobs.Plain.class, "bill"), cron("kept", FAR_OFF).build());
            each.scheduleJob(cron("moved", each == newer ? "* * * * * ?" : FAR_OFF).forJob("bill").build());
        }
        scheduler.scheduleJob(cron("removed", "* * * * * ?").forJob("bill").build());
        assertHandedOver("bill-removed", "bill-moved", newer);
    }

    @Test
    void aJobWithANewNameAndNewDataDoesNotFireTwiceDuringTheDeploy() throws Exception {
        Scheduler newer = scheduler();
        scheduler.scheduleJob(job(QuartzJobs.Plain.class, "before"), cron("each", "* * * * * ?").build());
        newer.scheduleJob(job(QuartzJobs.Plain.class, "after"),
                cron("each", "* * * * * ?").usingJobData("batch", "500").build());
        assertHandedOver("before", "after", newer);
    }

    @Test
    void aNewJobDoesNotWaitForAnotherClassThatIsStillInTheCode() throws Exception {
        Scheduler newer = scheduler();
        scheduler.scheduleJob(job(QuartzJobs.Counting.class, "east"), cron("each", FAR_OFF).build());
        newer.scheduleJob(job(QuartzJobs.Plain.class, "west"), cron("each", FAR_OFF).build());
        startAndAwait("east");
        newer.start();
        Cluster.await("the new job", () -> client.getJob("west").isPresent());
        assertFalse(client.getJob("west").get().isPaused());
    }

    @Test
    void aTriggerThatMovesToAnotherJobDoesNotFireTwiceDuringTheDeploy() throws Exception {
        Scheduler newer = scheduler();
        for (Scheduler each : Arrays.asList(scheduler, newer)) {
            each.scheduleJob(job(QuartzJobs.Plain.class, "all"), cron("a", FAR_OFF).build());
            each.scheduleJob(cron("b", FAR_OFF).forJob("all").build());
        }
        scheduler.scheduleJob(cron("c", "* * * * * ?").forJob("all").build());
        newer.scheduleJob(job(QuartzJobs.Plain.class, "apart"), cron("c", "* * * * * ?").build());
        assertHandedOver("all-c", "apart", newer);
    }

    @Test
    void aSecondTriggerDoesNotMakeTheFirstFireTwiceDuringTheDeploy() throws Exception {
        Scheduler newer = scheduler();
        for (Scheduler each : Arrays.asList(scheduler, newer)) {
            each.scheduleJob(job(QuartzJobs.Plain.class, "grown"),
                    cron("first", "* * * * * ?").usingJobData("part", each == newer ? "first" : "").build());
        }
        newer.scheduleJob(cron("second", FAR_OFF).forJob("grown").build());
        assertHandedOver("grown", "grown-first", newer);
    }

    @Test
    void aTriggerWithANewNameAndNewDataDoesNotFireTwiceDuringTheDeploy() throws Exception {
        Scheduler newer = scheduler();
        for (Scheduler each : Arrays.asList(scheduler, newer)) {
            each.scheduleJob(job(QuartzJobs.Plain.class, "report"), cron("a", FAR_OFF).build());
            each.scheduleJob(cron(each == newer ? "c" : "b", "* * * * * ?").forJob("report")
                    .usingJobData("format", each == newer ? "pdf" : "csv").build());
        }
        assertHandedOver("report-b", "report-c", newer);
    }

    @Test
    void aNewJobDoesNotWaitForTheOldNameOfAnother() throws Exception {
        Scheduler newer = scheduler();
        for (Scheduler each : Arrays.asList(scheduler, newer)) {
            each.scheduleJob(job(QuartzJobs.Plain.class, "digest"), cron("first", FAR_OFF).build());
        }
        newer.scheduleJob(cron("second", FAR_OFF).forJob("digest").build());
        newer.scheduleJob(job(QuartzJobs.Plain.class, "cleanup"), cron("cleanup", "* * * * * ?").build());
        startAndAwait("digest");
        newer.start();
        Cluster.await("the new jobs",
                () -> client.getJob("cleanup").isPresent() && client.getJob("digest-first").isPresent());
        assertFalse(client.getJob("cleanup").get().isPaused());
        assertEquals("cleanup", Cluster.next(STARTED).getJobDetail().getKey().getName());
        assertTrue(client.getJob("digest-first").get().isPaused());
    }

    @Test
    void aNewTriggerRunsBesideOneWithTheSameSchedule() throws SchedulerException {
        Scheduler newer = scheduler();
        for (Scheduler each : Arrays.asList(scheduler, newer)) {
            each.scheduleJob(job(QuartzJobs.Plain.class, "sync"), cron("region-1", FAR_OFF).build());
            each.scheduleJob(cron("region-2", FAR_OFF).forJob("sync").build());
        }
        newer.scheduleJob(cron("region-3", FAR_OFF).forJob("sync").build());
        startAndAwait("sync-region-2");
        newer.start();
        Cluster.await("the new job", () -> client.getJob("sync-region-3").isPresent());
        assertTrue(client.jobs("sync", 10).stream().noneMatch(job -> job.isPaused()));
    }

    @Test
    void aTriggerThatWasPausedStaysSoThroughACutOver() throws SchedulerException {
        Scheduler paused = scheduler(worker -> worker.startPaused(true));
        for (String name : Arrays.asList("on", "off")) {
            paused.scheduleJob(job(QuartzJobs.Plain.class, name), cron(name, FAR_OFF).build());
        }
        paused.pauseTrigger(TriggerKey.triggerKey("off"));
        paused.start();
        assertEquals(Trigger.TriggerState.PAUSED, paused.getTriggerState(TriggerKey.triggerKey("on")));
        cluster.command("resume", "--group", "office");
        assertFalse(client.getJob("on").get().isPaused());
        assertTrue(client.getJob("off").get().isPaused());
    }

    private void assertHandedOver(String oldJob, String newJob, Scheduler newer) throws SchedulerException {
        startAndAwait(oldJob);
        newer.start();
        Cluster.await("the new job", () -> client.getJob(newJob).isPresent());
        int seen = STARTED.size();
        Cluster.await("firings beside the new version", () -> STARTED.size() >= seen + 4);
        scheduler.shutdown();
        Cluster.await("the takeover", () -> STARTED.stream().anyMatch(each -> each.getScheduler() == newer));
        List<Date> times = STARTED.stream().map(JobExecutionContext::getScheduledFireTime).collect(Collectors.toList());
        assertEquals(times.stream().distinct().collect(Collectors.toList()), times);
    }
}
