package io.quorate.tests;

import static io.quorate.tests.QuartzJobs.STARTED;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.QuorateClient;
import io.quorate.QuorateCluster;
import io.quorate.Run;
import io.quorate.quartz.QuorateQuartzConfiguration;
import io.quorate.spring.EnableQuorate;
import java.util.Collections;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.quartz.JobBuilder;
import org.quartz.JobDetail;
import org.quartz.JobExecutionContext;
import org.quartz.JobKey;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.impl.StdSchedulerFactory;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.core.env.MapPropertySource;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.scheduling.quartz.MethodInvokingJobDetailFactoryBean;
import org.springframework.scheduling.quartz.SchedulerFactoryBean;
import org.springframework.scheduling.quartz.SimpleTriggerFactoryBean;

/** Spring's Quartz beans, in a Spring Boot application on a real node. */
class QuartzSpringTest extends ModuleFixture {
    static class Durable {
        @Bean
        JobDetail export() {
            return JobBuilder.newJob(QuartzJobs.Blocking.class).withIdentity("export").storeDurably().build();
        }
    }

    /** The older style, with a scheduler of the application's own. */
    static class FactoryBeans {
        private final BlockingQueue<String> swept = new LinkedBlockingQueue<>();

        @Bean
        MethodInvokingJobDetailFactoryBean sweep() {
            MethodInvokingJobDetailFactoryBean job = new MethodInvokingJobDetailFactoryBean();
            job.setTargetObject(swept);
            job.setTargetMethod("add");
            job.setArguments("cellar");
            job.setConcurrent(false);
            return job;
        }

        @Bean
        SimpleTriggerFactoryBean often(JobDetail sweep) {
            SimpleTriggerFactoryBean trigger = new SimpleTriggerFactoryBean();
            trigger.setJobDetail(sweep);
            trigger.setRepeatInterval(200);
            return trigger;
        }

        @Bean
        SchedulerFactoryBean own(Trigger often) {
            SchedulerFactoryBean scheduler = new SchedulerFactoryBean();
            scheduler.setTriggers(often);
            scheduler.setJobSchedulingDataLocation("classpath:quartz-test-jobs.xml");
            return scheduler;
        }
    }

    static class Mailer {
        @Async
        public void send() {
            throw new IllegalStateException("the mailbox is full");
        }
    }

    @EnableAsync
    static class Mailing {
        @Bean
        MethodInvokingJobDetailFactoryBean mail(Mailer mailer) {
            MethodInvokingJobDetailFactoryBean job = new MethodInvokingJobDetailFactoryBean();
            job.setTargetObject(mailer);
            job.setTargetMethod("send");
            return job;
        }
    }

    @EnableQuorate
    @Import({QuorateQuartzConfiguration.class, FactoryBeans.class})
    static class WithoutBoot {}

    static class Foreign {
        @Bean
        SchedulerFactoryBean foreign() {
            SchedulerFactoryBean scheduler = new SchedulerFactoryBean();
            scheduler.setSchedulerFactory(new StdSchedulerFactory());
            return scheduler;
        }
    }

    @BeforeEach
    void forgetFirings() {
        STARTED.clear();
    }

    @Test
    void factoryBeansAndXmlRunOnTheCluster() throws InterruptedException {
        ConfigurableApplicationContext context = start(application(FactoryBeans.class));
        assertEquals("cellar", Cluster.next(context.getBean(FactoryBeans.class).swept));
        assertEquals("west", Cluster.next(STARTED).getMergedJobDataMap().get("region"));
        assertEquals("200ms", stored("sweep", "every"));
        Cluster.await("a success", () -> client.runs("sweep", 50).stream()
                .anyMatch(run -> run.state() == Run.State.SUCCEEDED));
    }

    @Test
    void aMethodJobDoesNotWaitForOneThatCallsOtherCode() throws InterruptedException {
        start(application(FactoryBeans.class).properties("quorate.group=methods"));
        start(application(Mailer.class, Mailing.class).properties("quorate.group=methods"));
        assertFalse(client.getJob("mail").get().isPaused());
        assertTrue(stored("sweep", "description").contains("LinkedBlockingQueue sweep] #"));
    }

    @Test
    void anAsyncTargetMethodFailsItsRun() throws InterruptedException {
        start(application(Mailer.class, Mailing.class).properties("quorate.group=mailing"));
        Run run = finished(client.trigger("mail"));
        assertEquals(Run.State.FAILED, run.state());
        assertTrue(run.toJson().contains("the mailbox is full"), run.toJson());
    }

    @Test
    void plainSpringImportsTheConfiguration() throws InterruptedException {
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
        opened.push(context);
        context.registerBean(QuorateCluster.class, () -> app.withNamespace("plain"));
        context.getEnvironment().getPropertySources()
                .addFirst(new MapPropertySource("test", Collections.singletonMap("quorate.group", "plain")));
        context.register(WithoutBoot.class);
        context.refresh();
        assertEquals("cellar", Cluster.next(context.getBean(FactoryBeans.class).swept));
        assertTrue(context.getBean(QuorateClient.class).getJob("sweep").isPresent());
    }

    @Test
    void anInstanceWithoutAutoStartupOnlyTriggers() throws InterruptedException, SchedulerException {
        Scheduler serving = start(application(Durable.class)).getBean(Scheduler.class);
        ConfigurableApplicationContext front = application(Durable.class).run("--spring.quartz.auto-startup=false");
        opened.push(front);
        front.getBean(Scheduler.class).triggerJob(JobKey.jobKey("export"));
        JobExecutionContext firing = Cluster.next(STARTED);
        assertEquals(serving, firing.getScheduler());
        assertRemark("auto-startup off");
        assertFails("Turn its auto-startup on", front.getBean(Scheduler.class)::start);
        Run run = client.cancelRun(client.runs("export", 1).get(0).id());
        assertEquals(Run.State.CANCELLED, finished(run).state());
    }

    @Test
    void anAttemptWaitsOutTheStartupDelay() throws InterruptedException, SchedulerException {
        Scheduler scheduler = start(application(Durable.class).properties("spring.quartz.startup-delay=1h"))
                .getBean(Scheduler.class);
        Run run = client.trigger("export");
        Cluster.await("its claim", () -> client.getRun(run.id()).get().state() == Run.State.RUNNING);
        assertTrue(STARTED.isEmpty());
        scheduler.start();
        scheduler.interrupt(Cluster.next(STARTED).getFireInstanceId());
        assertEquals(Run.State.SUCCEEDED, finished(run).state());
    }

    @Test
    void aRemovedJobIsPausedAndARollbackResumesIt() throws InterruptedException {
        String[] deploy = {"quorate.namespace=removing", "quorate.pause-removed-after=1s"};
        start(application(Durable.class).properties(deploy)).close();
        QuorateClient own = start(application(FactoryBeans.class).properties(deploy)).getBean(QuorateClient.class);
        Cluster.await("the pause", () -> own.getJob("export").get().isPaused());
        assertFalse(own.getJob("sweep").get().isPaused());
        start(application(Durable.class).properties(deploy));
        Cluster.await("the resume", () -> !own.getJob("export").get().isPaused());
    }

    @Test
    void aSchedulerThatWouldFireByItselfStopsTheStart() {
        assertFails("foreign would still fire on every instance", application(Foreign.class)::run);
    }

    @Test
    void switchedOffItNeedsNoCluster() throws SchedulerException {
        try (ConfigurableApplicationContext context =
                application(Durable.class).run("--quorate.enabled=false", "--quorate.server=")) {
            assertTrue(context.getBean(Scheduler.class).checkExists(JobKey.jobKey("export")));
            assertFalse(hasRemark("has joined"));
        }
    }
}
