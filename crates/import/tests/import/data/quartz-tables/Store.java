// Fills Quartz's tables with the jobs that the dumps in this folder hold. With Quartz 2.3.2 and a
// JDBC driver on the class path, and the tables created by Quartz's script:
//
//   java Store.java DRIVER URL DELEGATE
//   pg_dump --data-only --table 'qrtz_*' > pg-copy.sql
//   pg_dump --data-only --table 'qrtz_*' --inserts > pg-inserts.sql
//   mysqldump --no-create-info --hex-blob quartz > mysql.sql

import java.time.Instant;
import java.util.*;
import org.quartz.*;
import org.quartz.impl.StdSchedulerFactory;

public class Store {
    public static class Free implements Job {
        public void execute(JobExecutionContext context) {}
    }

    @DisallowConcurrentExecution
    public static class Alone extends Free {}

    public static void main(String[] arguments) throws Exception {
        TimeZone.setDefault(TimeZone.getTimeZone("Asia/Tokyo"));
        Scheduler main = scheduler("main", false, arguments);
        JobDataMap data = new JobDataMap();
        data.put("path", "D:\\new\t'清理' \"é\" 😀\n");
        data.put("days", -30);
        data.put("bytes", 5_000_000_000L);
        data.put("ratio", 0.5);
        data.put("dry", true);
        data.put("mode", "full");
        data.put("same", "full");
        data.put("since", new ArrayList<>(List.of(new Date(0), new int[] {1}, Thread.State.NEW)));
        main.scheduleJob(
            JobBuilder.newJob(Alone.class).withIdentity("purge", "shop").withDescription("it's C:\\tmp; 清理")
                .requestRecovery().usingJobData(data).build(),
            trigger("nightly").usingJobData("mode", "quick")
                .withSchedule(CronScheduleBuilder.cronSchedule("0 15 3 ? * 2")
                    .inTimeZone(TimeZone.getTimeZone("Europe/Berlin"))
                    .withMisfireHandlingInstructionDoNothing()).build());
        main.scheduleJob(job("poll"), trigger("thrice")
            .withSchedule(SimpleScheduleBuilder.repeatSecondlyForTotalCount(3, 90)
                .withMisfireHandlingInstructionNextWithRemainingCount()).build());
        main.pauseJob(JobKey.jobKey("poll"));
        main.scheduleJob(job("quarterly"), trigger("months")
            .withSchedule(CalendarIntervalScheduleBuilder.calendarIntervalSchedule().withIntervalInMonths(3)
                .inTimeZone(TimeZone.getTimeZone("America/New_York"))).build());
        main.scheduleJob(job("office"), trigger("hours")
            .withSchedule(DailyTimeIntervalScheduleBuilder.dailyTimeIntervalSchedule()).build());
        main.shutdown();

        Scheduler texts = scheduler("texts", true, arguments);
        texts.addJob(JobBuilder.newJob(Free.class).withIdentity("repair").storeDurably()
            .usingJobData("a key", "清理=D:\\new\n").build(), false);
        texts.shutdown();
    }

    static JobDetail job(String name) {
        return JobBuilder.newJob(Free.class).withIdentity(name).build();
    }

    static TriggerBuilder<Trigger> trigger(String name) {
        return TriggerBuilder.newTrigger().withIdentity(name).startAt(Date.from(Instant.parse("2090-01-10T14:00:00Z")));
    }

    static Scheduler scheduler(String name, boolean useProperties, String[] arguments) throws Exception {
        Properties settings = new Properties();
        Map.of(
            "scheduler.instanceName", name,
            "threadPool.threadCount", "1",
            "jobStore.class", "org.quartz.impl.jdbcjobstore.JobStoreTX",
            "jobStore.useProperties", String.valueOf(useProperties),
            "jobStore.dataSource", name,
            "dataSource." + name + ".driver", arguments[0],
            "dataSource." + name + ".URL", arguments[1],
            "jobStore.driverDelegateClass", "org.quartz.impl.jdbcjobstore." + arguments[2]
        ).forEach((key, value) -> settings.put("org.quartz." + key, value));
        return new StdSchedulerFactory(settings).getScheduler();
    }
}
