package io.quorate.quartz;

import io.quorate.Job;
import io.quorate.Missed;
import io.quorate.spring.QuartzCron;
import java.time.Duration;
import java.time.Instant;
import java.time.Month;
import java.time.ZonedDateTime;
import java.time.temporal.ChronoUnit;
import java.util.Date;
import java.util.function.Consumer;
import org.quartz.CalendarIntervalTrigger;
import org.quartz.CronTrigger;
import org.quartz.SimpleTrigger;
import org.quartz.Trigger;

/**
 * A Quartz trigger as a job's timing, as {@code quorate import quartz} has it.
 *
 * <p>Every instance must declare the same job, but a trigger's start is usually "now" or "a little after now", which
 * differs on each. Quartz keeps only the resulting date. So a start is taken to float with the application's if it lies
 * between the JVM's start and an hour from now, and is not a whole minute. A whole second is no sign of a fixed start,
 * since one reading of the clock in 1,000 is one.
 */
final class Timing {
    private static final Duration LONGEST_START_DELAY = Duration.ofHours(1);
    private static final int DAYS_OF_EVERY_MONTH = 28;
    private static final String NEEDS_START = "it counts from whenever the application starts, which a cluster has no"
            + " match for; give it a fixed startAt on a whole minute, or a cron schedule";

    private final Trigger trigger;
    private final Instant start;
    private final Instant now;
    private final boolean floats;
    private final Consumer<String> remarks;

    Timing(Trigger trigger, Instant jvmStart, Instant now, Consumer<String> remarks) {
        this.trigger = trigger;
        this.start = trigger.getStartTime().toInstant();
        this.now = now;
        this.floats = !(trigger instanceof CronTrigger) && !start.equals(start.truncatedTo(ChronoUnit.MINUTES))
                && !start.isBefore(jvmStart) && !startsMuchLater();
        this.remarks = remarks;
    }

    /** Whether its times count from 1970 in place of its start. */
    boolean floats() {
        return floats;
    }

    /** How long this instance leaves a cron trigger's runs to the others, because its own start is still to come. */
    Duration initialDelay() {
        return trigger instanceof CronTrigger && start.isAfter(now) && !startsMuchLater()
                ? Duration.between(now, start) : Duration.ZERO;
    }

    Job applyTo(Job plain) {
        Job timed = schedule(plain.missed(missed()));
        if (trigger.getFireTimeAfter(Date.from(now)) == null) {
            remarks.accept("it has no time left, so the job runs only by hand");
            return plain;
        }
        return timed;
    }

    private Job schedule(Job job) {
        if (trigger instanceof CronTrigger) {
            return cron(job, (CronTrigger) trigger);
        }
        if (trigger instanceof SimpleTrigger) {
            return simple(job, (SimpleTrigger) trigger);
        }
        if (trigger instanceof CalendarIntervalTrigger) {
            return calendarInterval(job, (CalendarIntervalTrigger) trigger);
        }
        throw new IllegalArgumentException("a " + trigger.getClass().getSimpleName() + " cannot be carried over; write"
                + " it as a cron trigger");
    }

    /** A start that is near may differ on each instance, so it becomes the {@link #initialDelay}. */
    private Job cron(Job job, CronTrigger cron) {
        Job timed = QuartzCron.schedule(withEnd(job), cron.getCronExpression(), remarks)
                .timezone(cron.getTimeZone().toZoneId().getId());
        return startsMuchLater() ? timed.start(start) : timed;
    }

    private Job simple(Job job, SimpleTrigger simple) {
        Duration interval = Duration.ofMillis(simple.getRepeatInterval());
        if (simple.getRepeatCount() == SimpleTrigger.REPEAT_INDEFINITELY) {
            return every(job, interval);
        }
        requireFixedStart();
        if (simple.getRepeatCount() == 0) {
            return job.at(start);
        }
        return every(job, interval).end(simple.getFinalFireTime().toInstant());
    }

    private Job every(Job job, Duration interval) {
        if (!floats) {
            return withEnd(job).every(interval).start(start);
        }
        remarks.accept("it fires at whole multiples of its interval since 1970, not from the application's start");
        return withEnd(job).every(interval);
    }

    private Job calendarInterval(Job job, CalendarIntervalTrigger interval) {
        long count = interval.getRepeatInterval();
        ZonedDateTime first = start.atZone(interval.getTimeZone().toZoneId());
        switch (interval.getRepeatIntervalUnit()) {
            case SECOND:
                return every(job, Duration.ofSeconds(count));
            case MINUTE:
                return every(job, Duration.ofMinutes(count));
            case HOUR:
                return every(job, Duration.ofHours(count));
            case DAY:
                return days(job, first, count);
            case WEEK:
                return days(job, first, 7 * count);
            case MONTH:
                return onDays(job, first, months(first, count));
            case YEAR:
                return onDays(job, first, months(first, 12 * count));
            default:
                throw new IllegalArgumentException("its unit cannot be " + interval.getRepeatIntervalUnit());
        }
    }

    /** Quartz keeps the time of day across clock changes, which cron does too and {@code every} does not. */
    private Job days(Job job, ZonedDateTime first, long count) {
        if (!floats && (count == 1 || count == 7)) {
            return onDays(job, first, count == 1 ? "* * ?" : "? * " + first.getDayOfWeek().name().substring(0, 3));
        }
        remarks.accept("a day is now 24 hours, so its time of day moves when clocks change");
        return every(job, Duration.ofDays(count));
    }

    /** The date fields of a cron expression. */
    private String months(ZonedDateTime first, long count) {
        requireFixedStart();
        int day = first.getDayOfMonth();
        boolean yearly = count % 12 == 0;
        // After a short month, Quartz stays on the earlier day for good.
        if (day > DAYS_OF_EVERY_MONTH && (!yearly || first.getMonth() == Month.FEBRUARY)) {
            throw new IllegalArgumentException(
                    "not every month has a day " + day + "; make it a cron trigger, perhaps with L");
        }
        if (yearly) {
            return day + " " + first.getMonthValue() + " ? " + first.getYear() + "/" + count / 12;
        }
        if (12 % count != 0) {
            throw new IllegalArgumentException("no schedule repeats every " + count + " months");
        }
        return day + " " + ((first.getMonthValue() - 1) % count + 1) + "/" + count + " ?";
    }

    private Job onDays(Job job, ZonedDateTime first, String dateFields) {
        String expression = first.getSecond() + " " + first.getMinute() + " " + first.getHour() + " " + dateFields;
        return withEnd(job).cron(expression, "quartz").timezone(first.getZone().getId())
                .start(start.truncatedTo(ChronoUnit.SECONDS));
    }

    private Job withEnd(Job job) {
        return trigger.getEndTime() == null ? job : job.end(trigger.getEndTime().toInstant());
    }

    private Missed missed() {
        int instruction = trigger.getMisfireInstruction();
        if (instruction == Trigger.MISFIRE_INSTRUCTION_IGNORE_MISFIRE_POLICY) {
            return Missed.ALL;
        }
        if (!(trigger instanceof SimpleTrigger)) {
            // A calendar interval's instructions have the same numbers.
            return instruction == CronTrigger.MISFIRE_INSTRUCTION_DO_NOTHING ? Missed.SKIP : Missed.LATEST;
        }
        int repeats = ((SimpleTrigger) trigger).getRepeatCount();
        if (instruction == SimpleTrigger.MISFIRE_INSTRUCTION_RESCHEDULE_NEXT_WITH_EXISTING_COUNT
                || instruction == SimpleTrigger.MISFIRE_INSTRUCTION_RESCHEDULE_NEXT_WITH_REMAINING_COUNT
                || instruction == Trigger.MISFIRE_INSTRUCTION_SMART_POLICY
                        && repeats == SimpleTrigger.REPEAT_INDEFINITELY) {
            return Missed.SKIP;
        }
        if (repeats != 0) {
            remarks.accept("after a misfire it runs once, and its later times stay; Quartz moved them");
        }
        return Missed.LATEST;
    }

    private boolean startsMuchLater() {
        return start.isAfter(now.plus(LONGEST_START_DELAY));
    }

    private void requireFixedStart() {
        if (floats) {
            throw new IllegalArgumentException(NEEDS_START);
        }
    }
}
