package io.quorate.quartz;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.quartz.CalendarIntervalScheduleBuilder.calendarIntervalSchedule;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.SimpleScheduleBuilder.repeatHourlyForTotalCount;
import static org.quartz.SimpleScheduleBuilder.repeatHourlyForever;
import static org.quartz.SimpleScheduleBuilder.simpleSchedule;

import io.quorate.Job;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Date;
import java.util.List;
import java.util.TimeZone;
import org.junit.jupiter.api.Test;
import org.quartz.CalendarIntervalScheduleBuilder;
import org.quartz.CronScheduleBuilder;
import org.quartz.DailyTimeIntervalScheduleBuilder;
import org.quartz.ScheduleBuilder;
import org.quartz.Trigger;
import org.quartz.TriggerBuilder;

/** The application's JVM started at 09:00, and it is now half a minute later. */
class TimingTest {
    private static final Instant JVM_START = Instant.parse("2030-01-15T09:00:00Z");
    private static final String JUST_NOW = "2030-01-15T09:00:29.250Z";
    private static final String TOMORROW = "2030-01-16T02:00:00Z";
    private static final TimeZone UTC = TimeZone.getTimeZone("UTC");

    private final List<String> remarks = new ArrayList<>();

    /** The job's fields after its name, without the punctuation of JSON. */
    private String fields(String start, ScheduleBuilder<? extends Trigger> schedule) {
        Trigger trigger = TriggerBuilder.newTrigger().startAt(Date.from(Instant.parse(start)))
                .withSchedule(schedule).build();
        Job job = new Timing(trigger, JVM_START, JVM_START.plusSeconds(30), remarks::add).applyTo(Job.named("a"));
        return job.toJson().replaceAll("[{}\"]", "").replaceFirst("name:a,?", "");
    }

    private void assertRefused(String why, String start, ScheduleBuilder<? extends Trigger> schedule) {
        String message = assertThrows(IllegalArgumentException.class, () -> fields(start, schedule)).getMessage();
        assertTrue(message.contains(why), message);
    }

    private static CronScheduleBuilder nightly() {
        return cronSchedule("0 0 2 * * ?").inTimeZone(UTC);
    }

    private static CalendarIntervalScheduleBuilder months(int count) {
        return calendarIntervalSchedule().withIntervalInMonths(count).inTimeZone(UTC);
    }

    @Test
    void instancesThatStartAtDifferentTimesDeclareTheSame() {
        for (String start : new String[] {"2030-01-15T09:00:03.999Z", JUST_NOW, "2030-01-15T09:05:29.250Z"}) {
            assertEquals("missed:skip,every:3600000ms", fields(start, repeatHourlyForever()));
            assertEquals("missed:latest,cron:0 0 2 * * ?,dialect:quartz,timezone:UTC", fields(start, nightly()));
        }
        assertEquals(3, remarks.stream().filter(remark -> remark.contains("since 1970")).count());
    }

    @Test
    void aStartThatHappensToBeAWholeSecondStillFloats() {
        for (String start : new String[] {"2030-01-15T09:00:29Z", "2030-01-15T09:05:29Z"}) {
            assertEquals("missed:skip,every:86400000ms", fields(start, repeatHourlyForever(24)));
            assertRefused("fixed startAt", start, simpleSchedule());
        }
    }

    @Test
    void aFixedStartIsKept() {
        for (String start : new String[] {"2030-01-15T09:20:00Z", "2029-03-01T00:10:00.500Z", TOMORROW}) {
            assertEquals("missed:skip,every:3600000ms,start:" + start, fields(start, repeatHourlyForever()));
        }
        assertTrue(fields(TOMORROW, nightly()).endsWith(",start:" + TOMORROW));
        assertEquals("missed:latest,at:" + TOMORROW, fields(TOMORROW, simpleSchedule()));
        assertEquals(0, remarks.size());
    }

    @Test
    void aCountBecomesAnEnd() {
        assertEquals("missed:latest,every:3600000ms,start:" + TOMORROW + ",end:2030-01-16T04:00:00Z",
                fields(TOMORROW, repeatHourlyForTotalCount(3)));
    }

    @Test
    void aTriggerWithNoTimeLeftIsDropped() {
        assertEquals("", fields("2029-01-01T00:00:00Z", repeatHourlyForTotalCount(3)));
        assertTrue(remarks.toString().contains("no time left"));
    }

    @Test
    void misfireInstructionsBecomePolicies() {
        assertTrue(fields(JUST_NOW, nightly().withMisfireHandlingInstructionDoNothing()).startsWith("missed:skip"));
        assertTrue(fields(JUST_NOW, nightly().withMisfireHandlingInstructionIgnoreMisfires()).startsWith("missed:all"));
        assertTrue(fields(TOMORROW, months(1).withMisfireHandlingInstructionDoNothing()).startsWith("missed:skip"));
        assertTrue(fields(TOMORROW, repeatHourlyForTotalCount(3).withMisfireHandlingInstructionNextWithRemainingCount())
                .startsWith("missed:skip"));
        assertEquals(0, remarks.size());
        assertTrue(fields(TOMORROW, repeatHourlyForever().withMisfireHandlingInstructionNowWithExistingCount())
                .startsWith("missed:latest"));
        assertTrue(remarks.toString().contains("Quartz moved them"));
    }

    @Test
    void whatHasNoMatchIsRefused() {
        assertRefused("fixed startAt", JUST_NOW, simpleSchedule());
        assertRefused("fixed startAt", JUST_NOW, repeatHourlyForTotalCount(3));
        assertRefused("fixed startAt", JUST_NOW, months(1));
        assertRefused("every 5 months", TOMORROW, months(5));
        assertRefused("a day 31", "2030-01-31T00:00:00Z", months(1));
        assertRefused("as a cron trigger", TOMORROW, DailyTimeIntervalScheduleBuilder.dailyTimeIntervalSchedule());
    }
}
