package io.quorate.tests;

import static io.quorate.tests.QuartzJobs.STARTED;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.quartz.CalendarIntervalScheduleBuilder.calendarIntervalSchedule;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.SimpleScheduleBuilder.repeatHourlyForTotalCount;
import static org.quartz.SimpleScheduleBuilder.repeatHourlyForever;
import static org.quartz.SimpleScheduleBuilder.repeatSecondlyForever;
import static org.quartz.SimpleScheduleBuilder.simpleSchedule;
import static org.quartz.TriggerBuilder.newTrigger;

import com.google.gson.JsonParser;
import io.quorate.Run;
import io.quorate.Timer;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Date;
import java.util.List;
import java.util.TimeZone;
import java.util.concurrent.FutureTask;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.quartz.JobDataMap;
import org.quartz.JobDetail;
import org.quartz.JobExecutionContext;
import org.quartz.JobKey;
import org.quartz.ScheduleBuilder;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.TriggerKey;
import org.quartz.impl.calendar.CronCalendar;
import org.quartz.listeners.TriggerListenerSupport;

/** Quartz without Spring, on a real node. */
class QuartzTest extends QuartzFixture {
    private String output(Run run) {
        return finished(run).toJson();
    }

    @Test
    void theClusterHasQuartzsTimes() throws SchedulerException {
        TimeZone tokyo = TimeZone.getTimeZone("Asia/Tokyo");
        List<ScheduleBuilder<? extends Trigger>> schedules = Arrays.asList(cronSchedule("0 0 9 ? * 2"),
                cronSchedule("0 5-10/00 9-17/0,20 ? * mon-fri/0"),
                cronSchedule("0 0/0 9 ? * mon-fri/2").inTimeZone(TimeZone.getTimeZone("CTT")),
                cronSchedule("*/0 /0 3 L jan/3 ?").inTimeZone(TimeZone.getTimeZone("GMT-3")), simpleSchedule(),
                repeatHourlyForever(7), repeatHourlyForTotalCount(4),
                calendarIntervalSchedule().withIntervalInHours(5),
                calendarIntervalSchedule().withIntervalInDays(1).inTimeZone(tokyo),
                calendarIntervalSchedule().withIntervalInWeeks(1).inTimeZone(tokyo),
                calendarIntervalSchedule().withIntervalInMonths(1).inTimeZone(tokyo),
                calendarIntervalSchedule().withIntervalInMonths(3).inTimeZone(tokyo),
                calendarIntervalSchedule().withIntervalInYears(2).inTimeZone(tokyo));
        Date start = Date.from(Instant.parse("2080-05-14T20:15:30Z"));
        List<Trigger> triggers = new ArrayList<>();
        for (int i = 0; i < schedules.size(); i++) {
            triggers.add(newTrigger().withIdentity("times-" + i).startAt(start).withSchedule(schedules.get(i)).build());
            scheduler.scheduleJob(job(QuartzJobs.Plain.class, "times-" + i), triggers.get(i));
        }
        scheduler.start();
        for (int i = 0; i < schedules.size(); i++) {
            String name = "times-" + i;
            Cluster.await(name, () -> client.getJob(name).isPresent());
            Trigger trigger = triggers.get(i);
            List<Instant> expected = new ArrayList<>();
            for (Date time = trigger.getNextFireTime(); time != null && expected.size() < 5;
                    time = trigger.getFireTimeAfter(time)) {
                expected.add(time.toInstant());
            }
            assertEquals(expected, nextTimes(name), name);
        }
    }

    private List<Instant> nextTimes(String job) {
        return JsonParser.parseString(cluster.command("jobs", job, "--next", "5", "--json")).getAsJsonObject()
                .getAsJsonArray("times").asList().stream()
                .map(time -> OffsetDateTime.parse(time.getAsString()).toInstant()).collect(Collectors.toList());
    }

    @Test
    void aJobSeesItsDataAndItsTimes() throws SchedulerException, InterruptedException {
        Object connection = new Object();
        JobDetail detail = newJob(QuartzJobs.Plain.class).withIdentity("tick", "clock").usingJobData("size", 1)
                .usingJobData("unit", "s").build();
        detail.getJobDataMap().put("connection", connection);
        scheduler.scheduleJob(detail, newTrigger().withIdentity("each").usingJobData("size", 2)
                .withSchedule(repeatSecondlyForever()).build());
        scheduler.start();
        JobExecutionContext first = Cluster.next(STARTED);
        JobExecutionContext second = Cluster.next(STARTED);
        if (second.getScheduledFireTime().before(first.getScheduledFireTime())) {
            JobExecutionContext earlier = second;
            second = first;
            first = earlier;
        }
        assertEquals(2, first.getMergedJobDataMap().getInt("size"));
        assertEquals("s", first.getMergedJobDataMap().getString("unit"));
        assertEquals(connection, first.getMergedJobDataMap().get("connection"));
        assertEquals("DEFAULT.each clock.tick", first.getTrigger().getKey() + " " + first.getJobDetail().getKey());
        assertEquals(0, first.getScheduledFireTime().getTime() % 1000);
        assertEquals(first.getScheduledFireTime().getTime() + 1000, first.getNextFireTime().getTime());
        assertEquals(second.getScheduledFireTime().getTime() - 1000, second.getPreviousFireTime().getTime());
        assertEquals(scheduler, first.getScheduler());
        for (Trigger now : Arrays.asList(scheduler.getTrigger(TriggerKey.triggerKey("each")),
                scheduler.getTriggersOfJob(detail.getKey()).get(0))) {
            assertFalse(now.getPreviousFireTime().before(second.getScheduledFireTime()));
            assertTrue(now.getNextFireTime().after(second.getScheduledFireTime()));
        }
        assertEquals("allow 1m", stored("clock.tick", "overlap") + " " + stored("clock.tick", "grace"));
    }

    @Test
    void triggerJobGoesThroughTheClusterWithItsData() throws SchedulerException, InterruptedException {
        scheduler.scheduleJob(newJob(QuartzJobs.Plain.class).usingJobData("a", "job").build(),
                cron("far", FAR_OFF).usingJobData("b", "trigger").build());
        JobKey key = scheduler.getTrigger(TriggerKey.triggerKey("far")).getJobKey();
        assertFails("before Quorate has taken", () -> scheduler.triggerJob(key));
        scheduler.start();
        scheduler.triggerJob(key, new JobDataMap(Collections.singletonMap("城市", " a=b\n\\c")));
        JobExecutionContext context = Cluster.next(STARTED);
        assertEquals("job", context.getMergedJobDataMap().get("a"));
        assertEquals(" a=b\n\\c", context.getMergedJobDataMap().get("城市"));
        assertNull(context.getMergedJobDataMap().get("b"));
        assertNull(context.getPreviousFireTime());
        client.trigger("Plain");
        assertEquals("trigger", Cluster.next(STARTED).getMergedJobDataMap().get("b"));
        assertTrue(output(client.trigger("Plain", "{\"a\": 1}")).contains("key=value, not JSON"));
        assertFails("\"n\" must be a string",
                () -> scheduler.triggerJob(key, new JobDataMap(Collections.singletonMap("n", 1))));
        assertFails("there is no job DEFAULT.absent", () -> scheduler.triggerJob(JobKey.jobKey("absent")));
    }

    @Test
    void aTimerFiresADurableJobWithItsData() throws SchedulerException, InterruptedException {
        scheduler.addJob(job(QuartzJobs.Plain.class, "remind"), false);
        startAndAwait("remind");
        client.putTimer("remind", Timer.at("meeting-1", Instant.now()).payload("room=7\r\nfloor=2"));
        JobDataMap data = Cluster.next(STARTED).getMergedJobDataMap();
        assertEquals("7 2", data.getInt("room") + " " + data.get("floor"));
    }

    @Test
    void cancellingInterruptsAndRunsOverlapByDefault() throws SchedulerException, InterruptedException {
        scheduler.addJob(job(QuartzJobs.Blocking.class, "blocking"), false);
        startAndAwait("blocking");
        List<Run> runs = Arrays.asList(client.trigger("blocking"), client.trigger("blocking"));
        Cluster.next(STARTED);
        Cluster.next(STARTED);
        assertEquals(2, scheduler.getCurrentlyExecutingJobs().size());
        for (Run run : runs) {
            client.cancelRun(run.id());
            assertEquals(Run.State.CANCELLED, finished(run).state());
        }
        Cluster.await("both to return", () -> executing() == 0);
    }

    private int executing() {
        try {
            return scheduler.getCurrentlyExecutingJobs().size();
        } catch (SchedulerException e) {
            throw new AssertionError(e);
        }
    }

    @Test
    void theTriggersOfAJobThatRunsAloneWaitForEachOtherWhileAnInstanceCloses() throws Exception {
        Scheduler closing = scheduler(Cluster.PATIENCE);
        for (Scheduler each : Arrays.asList(closing, scheduler)) {
            each.scheduleJob(job(QuartzJobs.Alone.class, "alone"), cron("am", FAR_OFF).build());
            each.scheduleJob(cron("pm", FAR_OFF).forJob("alone").build());
        }
        closing.start();
        Cluster.await("the job", () -> client.getJob("alone-pm").isPresent());
        client.trigger("alone-am");
        JobExecutionContext first = Cluster.next(STARTED);
        scheduler.start();
        FutureTask<Void> shutdown = new FutureTask<>(() -> {
            closing.shutdown();
            return null;
        });
        new Thread(shutdown).start();
        Cluster.await("the drain", () -> cluster.command("workers").contains("draining"));
        Run waiting = client.trigger("alone-pm");
        Cluster.await("the wait", () -> cluster.command("why", "alone-pm").contains("lock:alone"));
        assertEquals(0, STARTED.size());
        closing.interrupt(first.getFireInstanceId());
        shutdown.get();
        assertEquals(scheduler, Cluster.next(STARTED).getScheduler());
        scheduler.interrupt(JobKey.jobKey("alone"));
        assertEquals(Run.State.SUCCEEDED, finished(waiting).state());
    }

    @Test
    void aFailingJobIsRefiredAndUnscheduledAsItAsks() throws SchedulerException {
        scheduler.scheduleJob(job(QuartzJobs.Failing.class, "failing"), cron("failing", FAR_OFF).build());
        startAndAwait("failing");
        Run run = finished(client.trigger("failing", "refires=2"));
        assertEquals(Run.State.FAILED, run.state());
        assertTrue(run.toJson().contains("out of paper"));
        assertEquals(3, STARTED.size());
        assertTrue(client.getJob("failing").get().isPaused());
        Run endless = client.trigger("failing", "refires=" + Integer.MAX_VALUE);
        Cluster.await("a refire", () -> STARTED.size() > 4);
        client.cancelRun(endless.id());
        assertEquals(Run.State.CANCELLED, finished(endless).state());
    }

    @Test
    void aStatefulJobKeepsItsDataUnlessADatabaseDid() throws SchedulerException, InterruptedException {
        scheduler.addJob(job(QuartzJobs.Counting.class, "counting"), false);
        startAndAwait("counting");
        for (int count = 1; count <= 3; count++) {
            client.trigger("counting");
            assertEquals(count, Cluster.next(STARTED).getJobDetail().getJobDataMap().getInt("count"));
        }
        assertEquals("oldest", stored("counting", "placement"));
        Scheduler jdbc = scheduler("jobStore.class=org.quartz.impl.jdbcjobstore.JobStoreTX");
        jdbc.addJob(job(QuartzJobs.Counting.class, "counting"), false);
        assertFails("Quartz job counting: @PersistJobDataAfterExecution", jdbc::start);
        assertTrue(jdbc.isShutdown());
    }

    @Test
    void aJobThatRequestsRecoveryMovesWhenItsInstanceStops() throws SchedulerException, InterruptedException {
        Scheduler other = scheduler();
        for (Scheduler each : Arrays.asList(scheduler, other)) {
            each.addJob(newJob(QuartzJobs.Blocking.class).withIdentity("recovered").requestRecovery().storeDurably()
                    .build(), false);
        }
        startAndAwait("recovered");
        Run run = client.trigger("recovered");
        JobExecutionContext lost = Cluster.next(STARTED);
        other.start();
        scheduler.shutdown();
        JobExecutionContext again = Cluster.next(STARTED);
        assertFalse(lost.isRecovering());
        assertTrue(again.isRecovering());
        assertEquals(lost.getScheduledFireTime(), again.getScheduledFireTime());
        other.interrupt(JobKey.jobKey("recovered"));
        assertEquals(Run.State.SUCCEEDED, finished(run).state());
    }

    @Test
    void timesThatQuartzWouldNotFireAreSkipped() throws Exception {
        scheduler.addCalendar("closed", new CronCalendar("1/2 * * * * ?"), false, false);
        scheduler.scheduleJob(job(QuartzJobs.Plain.class, "even"),
                cron("even", "* * * * * ?").modifiedByCalendar("closed").build());
        Instant start = Instant.now().plusSeconds(5).truncatedTo(ChronoUnit.SECONDS);
        scheduler.scheduleJob(job(QuartzJobs.Plain.class, "later"),
                cron("later", "* * * * * ?").startAt(Date.from(start)).build());
        startAndAwait("even");
        Cluster.await("an odd second", () -> hasSkip("even", "the calendar closed excludes this time"));
        Cluster.await("an early time", () -> hasSkip("later", "Skipped: the trigger starts at"));
        Cluster.await("an even second", () -> !STARTED.isEmpty());
        for (JobExecutionContext context : STARTED) {
            Instant due = context.getScheduledFireTime().toInstant();
            boolean even = context.getTrigger().getKey().getName().equals("even");
            assertTrue(even ? due.toEpochMilli() % 2000 == 0 : !due.isBefore(start), context::toString);
        }
    }

    @Test
    void anInstanceLeavesTheRunsBeforeItsCronTriggersStartToTheOthers() throws Exception {
        Scheduler restarted = scheduler();
        restarted.scheduleJob(job(QuartzJobs.Counting.class, "delayed"), cron("delayed", "* * * * * ?")
                .startAt(Date.from(Instant.now().plus(30, ChronoUnit.MINUTES))).build());
        restarted.start();
        // It is now the oldest instance, which would get every run of this job.
        Cluster.await("the job", () -> client.getJob("delayed").isPresent());
        scheduler.scheduleJob(job(QuartzJobs.Counting.class, "delayed"), cron("delayed", "* * * * * ?").build());
        scheduler.start();
        assertEquals(scheduler, Cluster.next(STARTED).getScheduler());
    }

    @Test
    void aStartDelayReplacesAStartThatWasFarAhead() throws SchedulerException {
        client.putJob(io.quorate.Job.named("advanced").handler("office", "advanced").cron("0 0 * * *")
                .start(Instant.parse("2080-01-01T00:00:00Z")));
        scheduler.scheduleJob(job(QuartzJobs.Plain.class, "advanced"), cron("advanced", FAR_OFF)
                .startAt(Date.from(Instant.now().plus(30, ChronoUnit.MINUTES))).build());
        scheduler.start();
        Cluster.await("the change", () -> stored("advanced", "cron").equals(FAR_OFF));
        assertEquals("null", stored("advanced", "start"));
    }

    private boolean hasSkip(String job, String text) {
        return client.runs(job, 50).stream().filter(run -> run.state() == Run.State.SKIPPED)
                .anyMatch(run -> client.getRun(run.id()).get().toJson().contains(text));
    }

    @Test
    void aListenerCanVetoOrFailARun() throws SchedulerException {
        scheduler.addJob(job(QuartzJobs.Plain.class, "heard"), false);
        scheduler.getListenerManager().addTriggerListener(new TriggerListenerSupport() {
            @Override
            public String getName() {
                return "gate";
            }

            @Override
            public boolean vetoJobExecution(Trigger trigger, JobExecutionContext context) {
                return trigger.getJobDataMap().getString("gate").equals("shut");
            }
        });
        startAndAwait("heard");
        assertEquals(Run.State.SKIPPED, finished(client.trigger("heard", "gate=shut")).state());
        assertTrue(hasSkip("heard", "vetoed"));
        assertEquals(Run.State.FAILED, finished(client.trigger("heard")).state());
        assertEquals(0, STARTED.size());
        assertEquals(Run.State.SUCCEEDED, finished(client.trigger("heard", "gate=open")).state());
        assertEquals(1, STARTED.size());
    }

    @Test
    void afterTheStartPausingReachesTheClusterAndOtherChangesAreRefused() throws SchedulerException {
        TriggerKey key = TriggerKey.triggerKey("fixed");
        scheduler.scheduleJob(job(QuartzJobs.Plain.class, "fixed"), cron("fixed", FAR_OFF).build());
        scheduler.pauseTrigger(key);
        scheduler.start();
        assertEquals(Trigger.TriggerState.PAUSED, scheduler.getTriggerState(key));
        for (int round = 0; round < 2; round++) {
            client.resume("fixed");
            assertEquals(Trigger.TriggerState.NORMAL, scheduler.getTriggerState(key));
            scheduler.pauseAll();
            assertTrue(client.getJob("fixed").get().isPaused());
        }
        scheduler.resumeJob(JobKey.jobKey("fixed"));
        assertFalse(client.getJob("fixed").get().isPaused());
        assertFails("cannot add the job",
                () -> scheduler.scheduleJob(job(QuartzJobs.Plain.class, "new"), cron("new", FAR_OFF).build()));
        assertFails("cannot add the trigger", () -> scheduler.scheduleJob(cron("b", FAR_OFF).forJob("fixed").build()));
        assertFails("cannot reschedule", () -> scheduler.rescheduleJob(key, cron("fixed", FAR_OFF).build()));
        assertFails("cannot delete", () -> scheduler.deleteJob(JobKey.jobKey("fixed")));
        assertFails("cannot delete", scheduler::clear);
        assertTrue(scheduler.checkExists(key));
    }

    @Test
    void theXmlPluginsJobsRunAfterADelayedStart() throws SchedulerException, InterruptedException {
        scheduler("plugin.xml.class=org.quartz.plugins.xml.XMLSchedulingDataProcessorPlugin",
                "plugin.xml.fileNames=quartz-test-jobs.xml", "jobStore.misfireThreshold=5000").startDelayed(0);
        assertEquals("west", Cluster.next(STARTED).getMergedJobDataMap().get("region"));
        assertEquals("5s", stored("from-xml", "grace"));
    }

    @Test
    void whatCannotBeCarriedOverStopsTheStart() throws SchedulerException {
        assertFails("schedule them before start()", scheduler()::start);
        assertFails("wrapJobExecutionInUserTransaction cannot be",
                () -> scheduler("scheduler.wrapJobExecutionInUserTransaction=true"));
        Scheduler twins = scheduler();
        for (int i = 0; i < 2; i++) {
            twins.addJob(newJob(QuartzJobs.Plain.class).storeDurably().build(), false);
        }
        assertFails("another job is named Plain too", twins::start);
        scheduler.scheduleJob(job(QuartzJobs.Plain.class, "two"), cron("named", FAR_OFF).build());
        scheduler.scheduleJob(newTrigger().forJob("two").withSchedule(cronSchedule(FAR_OFF)).build());
        assertFails("Quartz job two: it has several triggers, so each needs a name", scheduler::start);
    }
}
