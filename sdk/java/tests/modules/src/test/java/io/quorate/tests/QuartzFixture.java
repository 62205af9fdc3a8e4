package io.quorate.tests;

import static io.quorate.tests.QuartzJobs.STARTED;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.TriggerBuilder.newTrigger;

import io.quorate.QuorateWorker;
import io.quorate.quartz.QuorateSchedulerFactory;
import java.time.Duration;
import java.util.Arrays;
import java.util.Properties;
import java.util.UUID;
import java.util.function.Consumer;
import org.junit.jupiter.api.BeforeEach;
import org.quartz.Job;
import org.quartz.JobDetail;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.TriggerBuilder;

/** Makes Quartz schedulers without Spring, on a real node. */
abstract class QuartzFixture extends ModuleFixture {
    static final String FAR_OFF = "0 0 0 1 1 ? 2099";

    Scheduler scheduler;

    @BeforeEach
    void makeScheduler() throws SchedulerException {
        STARTED.clear();
        scheduler = scheduler();
    }

    Scheduler scheduler(String... settings) throws SchedulerException {
        return scheduler(Duration.ZERO, settings);
    }

    Scheduler scheduler(Duration drain, String... settings) throws SchedulerException {
        return scheduler(worker -> worker.drain(drain), settings);
    }

    Scheduler scheduler(Consumer<QuorateWorker.Builder> options, String... settings) throws SchedulerException {
        Properties properties = new Properties();
        properties.put("org.quartz.scheduler.instanceName", UUID.randomUUID().toString());
        Arrays.stream(settings).forEach(each -> properties.put("org.quartz." + each.split("=")[0], each.split("=")[1]));
        QuorateSchedulerFactory factory = new QuorateSchedulerFactory(app, "office", options);
        factory.initialize(properties);
        Scheduler made = factory.getScheduler();
        opened.push(made::shutdown);
        return made;
    }

    static JobDetail job(Class<? extends Job> type, String name) {
        return newJob(type).withIdentity(name).storeDurably().build();
    }

    static TriggerBuilder<?> cron(String name, String expression) {
        return newTrigger().withIdentity(name).withSchedule(cronSchedule(expression));
    }

    void startAndAwait(String job) throws SchedulerException {
        scheduler.start();
        Cluster.await("the job " + job, () -> client.getJob(job).isPresent());
    }
}
