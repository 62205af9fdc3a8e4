package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.quorate.Run;
import io.quorate.spring.EveryInstance;
import java.io.IOException;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.time.Instant;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TimeZone;
import java.util.concurrent.BrokenBarrierException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Stream;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.spring.annotation.EnableSchedulerLock;
import net.javacrumbs.shedlock.spring.annotation.SchedulerLock;
import org.junit.jupiter.api.Test;
import org.slf4j.MDC;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Lazy;
import org.springframework.context.annotation.Scope;
import org.springframework.context.annotation.ScopedProxyMode;
import org.springframework.core.SpringVersion;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.scheduling.annotation.ScheduledAnnotationBeanPostProcessor;
import org.springframework.scheduling.annotation.SchedulingConfigurer;
import org.springframework.scheduling.config.ScheduledTaskRegistrar;
import org.springframework.scheduling.support.CronExpression;
import org.springframework.stereotype.Component;

/** What {@code quorate.scheduled} makes of each form of {@code @Scheduled}. */
class SpringScheduledTest extends OneNodeWithSpring {
    private static final String ON = "quorate.scheduled=true";
    /** Spring 5 has no one-time tasks, never subscribes to a method's publisher, and reads no "90s". */
    private static final boolean SPRING_5 = SpringVersion.getVersion().startsWith("5.");

    @EnableScheduling
    static class Scheduling {}

    @Retention(RetentionPolicy.RUNTIME)
    @Scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")
    @interface Nightly {}

    @Component("forms")
    @EnableScheduling
    static class Forms {
        @Scheduled(cron = "0 0 9 ? * 1-5")
        void weekdays() {}

        @Scheduled(cron = "${cron}", zone = "${place:CTT}")
        void placeholders() {}

        @Scheduled(cron = "#{'@wee' + 'kly'}", zone = "GMT+5:30")
        void expression() {}

        @Scheduled(cron = "${off:-}")
        void off() {}

        @Scheduled(fixedRate = 90, initialDelay = 10, timeUnit = TimeUnit.MINUTES)
        void rate() {}

        @Scheduled(fixedDelayString = "${delay}")
        private void delay() {}

        @Scheduled(fixedRateString = "2", timeUnit = TimeUnit.HOURS)
        boolean unit() {
            return false;
        }

        @Scheduled(cron = "0 0 1 * * *")
        @Scheduled(cron = "-")
        @Scheduled(fixedRate = 3_600_000)
        void repeated() {}

        @Nightly
        void composed() {}
    }

    @Component("local")
    @EnableScheduling
    static class Local implements SchedulingConfigurer {
        final Set<String> ran = ConcurrentHashMap.newKeySet();

        @EveryInstance
        @Scheduled(fixedRate = 50)
        void annotated() {
            ran.add("annotated");
        }

        @Scheduled(fixedRate = 50)
        void listed() {
            ran.add("listed");
        }

        @Scheduled(cron = "* * * * * *")
        void shared() {
            ran.add("shared " + (MDC.get("quorate.run") == null ? "by Spring" : "by Quorate"));
        }

        @Override
        public void configureTasks(ScheduledTaskRegistrar registrar) {
            registrar.addCronTask(() -> ran.add("configured"), "* * * * * *");
        }
    }

    @Component("locked")
    @EnableScheduling
    @EnableSchedulerLock(defaultLockAtMostFor = "PT1M")
    static class Locked {
        static final List<String> EVENTS = new CopyOnWriteArrayList<>();

        @Bean
        static LockProvider locks() {
            return lock -> {
                EVENTS.add("lock " + lock.getName());
                return Optional.of(() -> EVENTS.add("unlock"));
            };
        }

        @Scheduled(cron = "@yearly")
        @SchedulerLock(name = "close")
        public void close() throws IOException {
            EVENTS.add("run");
            throw new IOException("the books are open");
        }
    }

    /** Each method waits a while for the other to begin, and notes whether they met. */
    @Component("pair")
    @EnableScheduling
    static class Pair {
        final CyclicBarrier both = new CyclicBarrier(2);
        volatile boolean met;

        @Value("${patience}")
        long patienceMillis;

        @Scheduled(cron = "@yearly")
        void first() throws InterruptedException {
            try {
                both.await(patienceMillis, TimeUnit.MILLISECONDS);
                met = true;
            } catch (BrokenBarrierException | TimeoutException e) {
                both.reset();
            }
        }

        @Scheduled(cron = "@yearly")
        void second() throws InterruptedException {
            first();
        }
    }

    @Component("given")
    static class Given {
        @Scheduled(cron = "${cron:}", fixedRateString = "${rate:}", initialDelayString = "${initial:}")
        void run() {}
    }

    @Lazy
    static class LazyBean extends Given {}

    @Scope("prototype")
    static class Prototype extends Given {}

    @Scope(scopeName = "prototype", proxyMode = ScopedProxyMode.TARGET_CLASS)
    static class Scoped extends Given {}

    static class OwnProcessor extends ScheduledAnnotationBeanPostProcessor {}

    @Test
    void everyFormKeepsItsSchedule() throws InterruptedException {
        TimeZone usual = TimeZone.getDefault();
        TimeZone.setDefault(TimeZone.getTimeZone("America/New_York"));
        Instant before = Instant.now();
        try {
            ready(boot(Forms.class, "app", ON, "cron=0 15 10 L * *", "delay=" + (SPRING_5 ? "PT90S" : "90s"),
                    "spring.main.lazy-initialization=true")).close();
        } finally {
            TimeZone.setDefault(usual);
        }
        assertFields("app.forms.weekdays", "{cron: '0 0 9 ? * 1-5', dialect: spring, timezone: 'America/New_York',"
                + " overlap: skip, missed: skip, placement: oldest}");
        assertFields("app.forms.placeholders", "{cron: '0 15 10 L * *', timezone: 'Asia/Shanghai'}");
        assertFields("app.forms.expression", "{cron: '0 0 0 * * 0', dialect: spring, timezone: '+05:30'}");
        assertFields("app.forms.rate", "{every: '1h30m'}");
        assertFields("app.forms.delay", "{delay: '1m30s'}");
        assertFields("app.forms.unit", "{every: '2h'}");
        assertFields("app.forms.repeated", "{cron: '0 0 1 * * *'}");
        assertFields("app.forms.repeated-3", "{every: '1h'}");
        assertFields("app.forms.composed", "{cron: '0 30 2 * * *', timezone: 'Europe/Berlin'}");
        assertFalse(client.getJob("app.forms.off").isPresent());
        assertFalse(client.getJob("app.forms.repeated-2").isPresent());
        Instant first = Instant.parse(fields("app.forms.rate").get("start").getAsString());
        assertTrue(first.isAfter(before.plusSeconds(600)), first + " is too early");
        assertTrue(first.isBefore(Instant.now().plusSeconds(602)), first + " is too late");
    }

    @Test
    void theClusterComputesTheTimesThatSpringDoes() {
        for (String cron : Arrays.asList("0 0 9 ? * 1-5", "0 0 9 * * 0", "0 0 9 * * 7", "0 0 9 * * SUN-TUE",
                "0 0 9 * * */2", "0 0 9 * * 0/3", "0 0 9 * * sun-sat/2", "0 0 9 13 * FRI", "0 0 9 */10 * MON",
                "*/45 5/20 9-17/4 * * *", "0 */90 * * * *", "0 0 0 L * *", "0 0 0 L-3 * *", "0 0 0 LW * *",
                "0 0 0 1W * *", "0 0 0 27W * *", "0 0 0 ? * 5L", "0 0 0 ? * MON#4", "0 0 0 1,L FEB/3 *", "@weekly")) {
            ZonedDateTime time = ZonedDateTime.parse("2028-01-30T12:00:00+08:00[Asia/Shanghai]");
            String[] lines = cluster.offline("next", cron, "--dialect", "spring", "--timezone", "Asia/Shanghai",
                    "--after", time.toInstant().toString(), "--count", "12").split("\n");
            assertEquals(12, lines.length, cron);
            for (String line : lines) {
                time = CronExpression.parse(cron).next(time);
                assertTrue(line.contains(time.format(DateTimeFormatter.ISO_OFFSET_DATE_TIME)),
                        cron + " is " + time + " in Spring, and " + line);
            }
        }
    }

    @Test
    void onlyWhatIsLeftToSpringRunsThere() {
        try (Warnings warnings = new Warnings(); ConfigurableApplicationContext context = plain("mixed",
                with(ON, "quorate.every-instance[0]=local.listed", "quorate.every-instance[1]=locol"), Local.class)) {
            Set<String> ran = context.getBean(Local.class).ran;
            List<String> expected = Arrays.asList("annotated", "listed", "configured", "shared by Quorate");
            Cluster.await("" + expected, () -> ran.containsAll(expected));
            assertEquals(new HashSet<>(expected), ran);
            assertFalse(client.getJob("mixed.local.annotated").isPresent());
            assertFalse(client.getJob("mixed.local.listed").isPresent());
            assertTrue(warnings.have("quorate.every-instance has \"locol\""));
            assertFalse(warnings.have("local.listed"));
        }
    }

    @Test
    void withoutThePropertySpringKeepsEverythingAndADisabledInstanceRunsNoJob() {
        try (ConfigurableApplicationContext disabled = plain("kept",
                with(ON, "quorate.enabled=false", "quorate.server=", "quorate.every-instance=local.listed"),
                Local.class); ConfigurableApplicationContext stock = plain("kept", with(), Local.class)) {
            Cluster.await("Spring's run", () -> stock.getBean(Local.class).ran.contains("shared by Spring"));
            Set<String> ran = disabled.getBean(Local.class).ran;
            Cluster.await("the local tasks", () -> ran.size() >= 3);
            assertEquals(new HashSet<>(Arrays.asList("annotated", "listed", "configured")), ran);
            assertFalse(client.getJob("kept.local.shared").isPresent());
        }
    }

    @Test
    void methodsTakeTurnsUnlessSpringsSchedulerHasSeveralThreads() throws InterruptedException {
        assertFalse(meet("single", "patience=500"));
        assertTrue(meet("pooled", "patience=30000", "spring.task.scheduling.pool.size=2"));
    }

    private boolean meet(String name, String... more) throws InterruptedException {
        String[] all = Stream.concat(Stream.of(ON), Arrays.stream(more)).toArray(String[]::new);
        try (ConfigurableApplicationContext context = ready(boot(Pair.class, name, all))) {
            for (Run run : Arrays.asList(client.trigger(name + ".pair.first"), client.trigger(name + ".pair.second"))) {
                assertEquals(Run.State.SUCCEEDED, finished(run).state());
            }
            return context.getBean(Pair.class).met;
        }
    }

    @Test
    void shedLockMayStayAndAFailureFailsTheRun() throws InterruptedException {
        ConfigurableApplicationContext context = ready(plain("books", with(ON), Locked.class));
        Run run = finished(client.trigger("books.locked.close"));
        context.close();
        assertEquals(Arrays.asList("lock close", "run", "unlock"), Locked.EVENTS);
        assertEquals(Run.State.FAILED, run.state());
        assertTrue(run.toJson().contains("the books are open"), run.toJson());
    }

    @Test
    void whatCannotBeCarriedOverStopsTheStart() {
        refused("Given.run cannot become a job: its interval is 99 ms", Given.class, "rate=99");
        refused("or set quorate.every-instance=given.run", Given.class, "rate=" + Long.MAX_VALUE);
        refused("the initial delay is PT96000H", Given.class, "rate=1000", "initial=P4000D");
        refused("cron: 31W can fall outside its month", Given.class, "cron=0 0 9 31W * *");
        refused("cron: SUN-SUN is every day in some versions", Given.class, "cron=0 0 9 * * sun-sun");
        refused("must consist of 6 fields", Given.class, "cron=0 9 * * *");
        refused(SPRING_5 ? "Exactly one of" : "it runs once after each start", Given.class, "initial=1000");
        refused("refuses job \"no.given.run\"", Given.class, "cron=0 0 0 31 2 *");
        refused("but the application has its own", OwnProcessor.class);
        for (Class<?> bean : Arrays.asList(LazyBean.class, Prototype.class, Scoped.class)) {
            refused("its bean is lazy, scoped or a prototype", bean, "rate=1000");
        }
    }

    private void refused(String message, Class<?> bean, String... more) {
        String[] all = Stream.concat(Stream.of(ON), Arrays.stream(more)).toArray(String[]::new);
        assertStops(message, () -> plain("no", all, Scheduling.class, bean));
    }
}
