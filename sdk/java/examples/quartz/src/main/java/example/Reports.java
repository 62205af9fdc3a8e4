package example;

import org.quartz.CronScheduleBuilder;
import org.quartz.JobBuilder;
import org.quartz.JobDetail;
import org.quartz.Trigger;
import org.quartz.TriggerBuilder;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** An application that was written for Quartz. Neither its classes nor its settings mention Quorate. */
@SpringBootApplication
public class Reports {
    public static void main(String[] args) {
        SpringApplication.run(Reports.class, args);
    }

    @Bean
    JobDetail salesReport() {
        return JobBuilder.newJob(ReportJob.class).withIdentity("sales-report").usingJobData("region", "north")
                .storeDurably().build();
    }

    @Bean
    Trigger everyOtherSecond(JobDetail salesReport) {
        return TriggerBuilder.newTrigger().forJob(salesReport)
                .withSchedule(CronScheduleBuilder.cronSchedule("0/2 * * * * ?")).build();
    }
}
