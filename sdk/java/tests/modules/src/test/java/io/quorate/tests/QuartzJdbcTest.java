package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.TriggerBuilder.newTrigger;

import io.quorate.Job;
import io.quorate.quartz.QuorateSchedulerFactory;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.Date;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import javax.sql.DataSource;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.quartz.JobKey;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.utils.ConnectionProvider;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** An application whose settings name a JDBC store, which Quartz itself has filled. */
class QuartzJdbcTest extends ModuleFixture {
    private static final String FAR_OFF = "0 0 0 1 1 ? 2099";
    private static String url;

    private final Properties settings = new Properties();
    private Connection database;

    static class Database {
        @Bean
        DataSource dataSource() {
            return new DriverManagerDataSource(url, "sa", "");
        }
    }

    /** Spring Boot's starter leaves out the connection pools that Quartz would use. */
    public static class Connections implements ConnectionProvider {
        @Override
        public Connection getConnection() throws SQLException {
            return DriverManager.getConnection(url, "sa", "");
        }

        @Override
        public void initialize() {}

        @Override
        public void shutdown() {}
    }

    /** Schedules jobs, as an application's code does. */
    private interface Code {
        void schedule(Scheduler scheduler) throws SchedulerException;
    }

    @BeforeEach
    void makeTables() throws SQLException {
        url = "jdbc:h2:mem:" + UUID.randomUUID();
        database = DriverManager.getConnection(url, "sa", "");
        opened.push(database);
        // Quartz's script is for H2 1.x, which had this type.
        execute("CREATE DOMAIN IF NOT EXISTS IMAGE AS BLOB");
        execute("RUNSCRIPT FROM 'classpath:org/quartz/impl/jdbcjobstore/tables_h2.sql'");
        settings.put("org.quartz.scheduler.instanceName", "books");
        settings.put("org.quartz.threadPool.threadCount", "10");
        settings.put("org.quartz.jobStore.class", "org.quartz.impl.jdbcjobstore.JobStoreTX");
        settings.put("org.quartz.jobStore.dataSource", "db");
        settings.put("org.quartz.dataSource.db.connectionProvider.class", Connections.class.getName());
    }

    private void execute(String sql) throws SQLException {
        try (Statement statement = database.createStatement()) {
            statement.execute(sql);
        }
    }

    private List<String> dump() throws SQLException {
        List<String> lines = new ArrayList<>();
        try (Statement statement = database.createStatement(); ResultSet rows = statement.executeQuery("SCRIPT")) {
            while (rows.next()) {
                lines.add(rows.getString(1));
            }
        }
        return lines;
    }

    private void store(Code code) throws SchedulerException {
        Scheduler quartz = new StdSchedulerFactory(settings).getScheduler();
        code.schedule(quartz);
        quartz.shutdown();
    }

    private void start(Code code) throws SchedulerException {
        QuorateSchedulerFactory factory = new QuorateSchedulerFactory(app, "books");
        factory.initialize(settings);
        Scheduler scheduler = factory.getScheduler();
        opened.push(scheduler::shutdown);
        code.schedule(scheduler);
        scheduler.start();
    }

    private static Code cron(String name, String expression) {
        return scheduler -> scheduler.scheduleJob(newJob(QuartzJobs.Plain.class).withIdentity(name).build(),
                newTrigger().withIdentity(name + "Trigger").withSchedule(cronSchedule(expression)).build());
    }

    @Test
    void aTriggerThatIsOnlyInTheStoreStopsTheStartUntilTheClusterHasIt() throws Exception {
        Code code = scheduler -> {
            cron("coded", FAR_OFF).schedule(scheduler);
            scheduler.scheduleJob(newJob(QuartzJobs.Blocking.class).build(),
                    newTrigger().withSchedule(cronSchedule(FAR_OFF)).build());
        };
        store(code);
        store(cron("added", FAR_OFF));
        // Quartz's own store would mark it as misfired, and fire it.
        store(scheduler -> scheduler.scheduleJob(newJob(QuartzJobs.Plain.class).withIdentity("due", "mail").build(),
                newTrigger().withIdentity("once", "mail").startAt(new Date(1000)).build()));
        List<String> before = dump();
        String message = assertThrows(SchedulerException.class, () -> start(code)).getMessage();
        assertTrue(message.contains("never fire: DEFAULT.addedTrigger of job DEFAULT.added, mail.once of job mail.due."
                + " Import them"), message);
        assertFalse(client.getJob("coded").isPresent());

        client.putJob(Job.named("added").handler("books", "added"));
        assertFails("never fire: mail.once of job mail.due. Import", () -> start(code));
        client.putJob(Job.named("mail.due").handler("books", "due"));
        start(code);
        Cluster.await("the job", () -> client.getJob("coded").isPresent());
        assertEquals(before, dump());
    }

    @Test
    void aTriggerThatWasRescheduledInTheStoreStopsTheStart() throws SchedulerException {
        store(cron("moved", "0 0 3 * * ?"));
        assertFails("its cron is \"0 0 3 * * ?\" there", () -> start(cron("moved", FAR_OFF)));
    }

    @Test
    void aTriggerThatWasPausedInTheStoreStaysPaused() throws SchedulerException {
        store(cron("held", FAR_OFF));
        store(scheduler -> scheduler.pauseJob(JobKey.jobKey("held")));
        start(cron("held", FAR_OFF));
        Cluster.await("the job", () -> client.getJob("held").isPresent());
        assertTrue(client.getJob("held").get().isPaused());
    }

    @Test
    void aClusteredQuartzThatStillRunsStopsTheStartUnlessTheJobsStartPaused() throws Exception {
        settings.put("org.quartz.jobStore.isClustered", "true");
        settings.put("org.quartz.scheduler.instanceId", "old");
        store(Scheduler::start);
        // So that it stays fresh, however slow this test is.
        execute("UPDATE QRTZ_SCHEDULER_STATE SET CHECKIN_INTERVAL = 600000");
        assertFails("Quartz still runs on [old]", () -> start(cron("beside", FAR_OFF)));
        start(application(Database.class, QuartzSpringTest.Durable.class).properties("quorate.start-paused=true",
                "spring.quartz.job-store-type=jdbc", "spring.quartz.jdbc.initialize-schema=never",
                "spring.quartz.scheduler-name=books"));
        assertTrue(client.getJob("export").get().isPaused());
        execute("UPDATE QRTZ_SCHEDULER_STATE SET LAST_CHECKIN_TIME = 0");
        start(cron("beside", FAR_OFF));
    }

    @Test
    void aStoreThatCannotBeReadStopsTheStart() {
        settings.put("org.quartz.jobStore.tablePrefix", "OTHER_");
        assertFails("cannot read OTHER_TRIGGERS", () -> start(cron("unread", FAR_OFF)));
        settings.clear();
        settings.put("org.quartz.jobStore.class", "com.example.MongoStore");
        assertFails("com.example.MongoStore, and cannot read it", () -> start(cron("unread", FAR_OFF)));
    }

    @Test
    void springBootsStoreIsReadThroughItsDataSource() throws Exception {
        store(cron("forgotten", FAR_OFF));
        String[] jdbc = {"spring.quartz.job-store-type=jdbc", "spring.quartz.jdbc.initialize-schema=never",
            "spring.quartz.scheduler-name=books"};
        SpringApplicationBuilder refused = application(Database.class).properties(jdbc);
        assertFails("never fire: DEFAULT.forgottenTrigger of job DEFAULT.forgotten", refused::run);
        store(scheduler -> scheduler.deleteJob(JobKey.jobKey("forgotten")));
        start(application(Database.class, QuartzSpringTest.Durable.class).properties(jdbc));
        assertTrue(client.getJob("export").isPresent());
    }
}
