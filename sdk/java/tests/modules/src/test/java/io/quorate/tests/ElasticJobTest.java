package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.net.httpserver.HttpServer;
import io.quorate.Run;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import java.util.TreeSet;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.shardingsphere.elasticjob.api.ShardingContext;
import org.apache.shardingsphere.elasticjob.dataflow.job.DataflowJob;
import org.apache.shardingsphere.elasticjob.infra.listener.ElasticJobListener;
import org.apache.shardingsphere.elasticjob.infra.listener.ShardingContexts;
import org.apache.shardingsphere.elasticjob.simple.job.SimpleJob;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.io.DefaultResourceLoader;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.util.StreamUtils;

/** ElasticJob's classes and settings, in a Spring Boot application on a real node. */
class ElasticJobTest extends ModuleFixture {
    private static final BlockingQueue<String> EVENTS = new LinkedBlockingQueue<>();
    private static final String SIMPLE = "elasticJobClass=" + Simple.class.getName();
    private static final String FLOW = "elasticJobClass=" + Flow.class.getName();
    private static final String ONE = "shardingTotalCount=1";
    private static final String EACH_SECOND = "cron=* * * * * ?";

    static class Simple implements SimpleJob {
        @Override
        public void execute(ShardingContext context) {
            EVENTS.add(context.getTaskId() + " " + context.getJobName() + " " + context.getShardingItem() + "/"
                    + context.getShardingTotalCount() + " " + context.getShardingParameter() + " <"
                    + context.getJobParameter() + ">");
            if (context.getJobParameter().equals("fail")) {
                throw new IllegalStateException("the ledger is closed");
            }
        }
    }

    @EnableAsync(proxyTargetClass = true)
    static class Handed implements SimpleJob {
        @Async
        @Override
        public void execute(ShardingContext context) {
            throw new IllegalStateException("the ledger is closed");
        }
    }

    /** It has as many batches as its parameter says, and then null. */
    static class Flow implements DataflowJob<Integer> {
        private final AtomicInteger fetched = new AtomicInteger();

        @Override
        public List<Integer> fetchData(ShardingContext context) {
            int batch = fetched.incrementAndGet();
            return batch > Integer.parseInt(context.getJobParameter()) ? null : Collections.singletonList(batch);
        }

        @Override
        public void processData(ShardingContext context, List<Integer> data) {
            EVENTS.add(data.toString());
            LockSupport.parkNanos(1_000_000);
        }
    }

    /** Found through META-INF/services, as ElasticJob finds it. */
    public static class Audit implements ElasticJobListener {
        @Override
        public String getType() {
            return "AUDIT";
        }

        @Override
        public void beforeJobExecuted(ShardingContexts contexts) {
            EVENTS.add("before " + contexts.getShardingItemParameters());
            throw new IllegalStateException("the audit log is full");
        }

        @Override
        public void afterJobExecuted(ShardingContexts contexts) {
            EVENTS.add("after " + contexts.getShardingItemParameters());
        }
    }

    @BeforeEach
    void forgetEvents() {
        EVENTS.clear();
    }

    private static SpringApplicationBuilder with(SpringApplicationBuilder application, String job, String... settings) {
        for (String setting : settings) {
            application.properties("elasticjob.jobs." + job + "." + setting);
        }
        return application;
    }

    private SpringApplicationBuilder job(String name, String... settings) {
        return with(application(Simple.class, Flow.class), name, settings);
    }

    private Run.State run(String job) {
        return finished(client.trigger(job)).state();
    }

    @Test
    void eachItemGetsItsShardingContext() throws InterruptedException {
        start(job("myCities", SIMPLE, "sharding-total-count=3", "shardingItemParameters= 0 = 北京 ,2=a,2=b,7=c,"));
        assertEquals(Run.State.SUCCEEDED, run("myCities"));
        assertEquals("[myCities@-@0@-@READY@-@quorate@-@0 myCities 0/3 北京 <>,"
                + " myCities@-@1@-@READY@-@quorate@-@0 myCities 1/3 null <>,"
                + " myCities@-@2@-@READY@-@quorate@-@0 myCities 2/3 b <>]", new TreeSet<>(EVENTS).toString());
        assertRemark("elasticjob.jobs.myCities: there is no item 7");
        assertRemark("it has no cron");
        assertRemark("Flow does not run");
        assertFalse(hasRemark("Simple does not run"));
    }

    @Test
    void everyItemHasASlotUnlessTheSettingsGiveANumber() throws InterruptedException {
        start(job("wide", SIMPLE, "shardingTotalCount=200").properties("quorate.name=roomy"));
        start(job("wide", SIMPLE, "shardingTotalCount=200").properties("quorate.name=tight", "quorate.slots=8"));
        Map<String, Integer> slots = cluster.workersUp().stream().collect(
                Collectors.toMap(worker -> worker.get("name").getAsString(), worker -> worker.get("slots").getAsInt()));
        assertEquals("264 8", slots.get("roomy") + " " + slots.get("tight"));
    }

    @Test
    void anAsyncJobFailsItsRun() throws InterruptedException {
        start(with(application(Handed.class), "handed", "elasticJobClass=" + Handed.class.getName(), ONE));
        assertEquals(Run.State.FAILED, run("handed"));
        assertEquals("allow", stored("handed", "overlap"));
    }

    @Test
    void settingsBecomeTheJobsFields() throws InterruptedException {
        SpringApplicationBuilder application = job("full", SIMPLE, ONE, "cron=0 0/0 9 ? * 2", "timeZone=GMT+8:00",
                "misfire=true", "failover=true", "monitorExecution=true", "description=Mondays",
                "jobErrorHandlerType=EMAIL", "maxTimeDiffSeconds=-1", "reconcileIntervalMinutes=5", "corn=typo");
        with(application, "bare", SIMPLE, ONE, "cron=0 0 9 ? * MON-FRI/2", "failover=true");
        start(with(application, "off", SIMPLE, ONE, "cron=* * * * * ?", "disabled=true"));
        List<String> fields = new ArrayList<>();
        for (String field : "cron dialect timezone overlap failover lease description".split(" ")) {
            fields.add(stored("full", field));
        }
        assertEquals("[0 0 9 ? * 2, quartz, +08:00, latest, true, 1m, ElasticJob in shop: Mondays ["
                + Simple.class.getName() + "]]", fields.toString());
        assertEquals("0 0 9 ? * MON-FRI skip skip", stored("bare", "cron") + " " + stored("bare", "overlap") + " "
                + stored("bare", "missed"));
        assertFalse(stored("bare", "failover").equals("true"));
        assertFalse(client.getJob("off").isPresent());
        assertRemark("bare: failover had no effect");
        assertRemark("off: it is disabled");
        assertRemark("full.joberrorhandlertype is not carried over");
        assertRemark("full.corn is not carried over");
        assertFalse(hasRemark("maxtimediffseconds") || hasRemark("reconcile"));
    }

    @Test
    void aRemovedJobIsPausedAndARollbackResumesIt() throws InterruptedException {
        String[] deploy = {"quorate.group=removing", "quorate.pause-removed-after=1s"};
        start(job("dropped", SIMPLE, ONE).properties(deploy)).close();
        // With the same class it could be the same job renamed, and the rollback would wait for it.
        start(job("kept", FLOW, ONE).properties(deploy));
        Cluster.await("the pause", () -> client.getJob("dropped").get().isPaused());
        assertFalse(client.getJob("kept").get().isPaused());
        start(job("dropped", SIMPLE, ONE).properties(deploy));
        Cluster.await("the resume", () -> !client.getJob("dropped").get().isPaused());
    }

    @Test
    void aRenamedJobRunsNoDueTimeTwice() throws InterruptedException {
        assertRunsNoDueTimeTwice("renamed", job("renamed-old", SIMPLE, ONE, EACH_SECOND),
                job("renamed-new", SIMPLE, ONE, EACH_SECOND));
    }

    @Test
    void aJobWithANewNameAndANewParameterRunsNoDueTimeTwice() throws InterruptedException {
        assertRunsNoDueTimeTwice("both", job("both-old", SIMPLE, ONE, EACH_SECOND, "jobParameter=100"),
                job("both-new", SIMPLE, ONE, EACH_SECOND, "jobParameter=500"));
    }

    @Test
    void aJobThatGetsTheScheduleOfItsRemovedTwinRunsNoDueTimeTwice() throws InterruptedException {
        assertRunsNoDueTimeTwice("twin",
                with(job("twin-old", SIMPLE, ONE, EACH_SECOND), "twin-new", SIMPLE, ONE, "cron=0 0 0 1 1 ?"),
                job("twin-new", SIMPLE, ONE, EACH_SECOND));
    }

    private void assertRunsNoDueTimeTwice(String group, SpringApplicationBuilder old, SpringApplicationBuilder newer)
            throws InterruptedException {
        ConfigurableApplicationContext first = start(old.properties("quorate.group=" + group));
        ConfigurableApplicationContext second = start(newer.properties("quorate.group=" + group));
        int seen = EVENTS.size();
        Cluster.await("runs with both up", () -> EVENTS.size() >= seen + 4);
        first.close();
        EVENTS.clear();
        Cluster.await("the new job", () -> EVENTS.toString().contains(group + "-new"));
        second.close();
        List<Instant> times = Stream.of("-old", "-new").flatMap(name -> client.runs(group + name, 100).stream())
                .filter(run -> run.state() == Run.State.SUCCEEDED).map(Run::dueTime).collect(Collectors.toList());
        assertEquals(times.stream().distinct().collect(Collectors.toList()), times);
    }

    @Test
    void anImportedJobStaysPausedUntilItsGroupIsResumed() throws IOException, InterruptedException {
        String[] settings = {SIMPLE, ONE, "cron=* * * * * ?"};
        Files.write(cluster.folder.resolve("old.properties"),
                Arrays.stream(settings).map(each -> "elasticjob.jobs.movedJob." + each).collect(Collectors.toList()));
        Files.write(cluster.folder.resolve("jobs.toml"), Collections.singleton(
                cluster.command("import", "elasticjob", "old.properties", "--group", "moved", "--paused")));
        cluster.command("apply", "jobs.toml");
        start(job("movedJob", settings).properties("quorate.group=moved"));
        assertTrue(client.getJob("movedJob").get().isPaused());
        cluster.command("resume", "--group", "moved");
        assertTrue(Cluster.next(EVENTS).contains(" movedJob 0/1 "));
    }

    @Test
    void withoutTimeZoneAJobHasTheJvms() throws InterruptedException {
        TimeZone before = TimeZone.getDefault();
        opened.push(() -> TimeZone.setDefault(before));
        TimeZone.setDefault(TimeZone.getTimeZone("Asia/Kathmandu"));
        start(job("local", SIMPLE, ONE, "cron=0 0 2 * * ?"));
        assertEquals("Asia/Kathmandu", stored("local", "timezone"));
    }

    @Test
    void aDataflowFetchesOnceUnlessItStreams() throws InterruptedException {
        start(with(job("once", FLOW, ONE, "jobParameter=4"), "stream", FLOW, ONE, "jobParameter=4",
                "props.streaming.process=true"));
        assertEquals(Run.State.SUCCEEDED, run("once"));
        assertEquals("[[1]]", EVENTS.toString());
        assertEquals(Run.State.SUCCEEDED, run("stream"));
        assertEquals(Run.State.SUCCEEDED, run("once"));
        assertEquals("[[1], [2], [3], [4]]", EVENTS.toString());
    }

    @Test
    void anEndlessStreamEndsOnCancelAndOnClose() throws InterruptedException {
        ConfigurableApplicationContext context =
                start(job("endless", FLOW, ONE, "jobParameter=2000000000", "props.streaming.process=true"));
        Run cancelled = client.trigger("endless");
        Cluster.next(EVENTS);
        client.cancelRun(cancelled.id());
        assertEquals(Run.State.CANCELLED, finished(cancelled).state());
        EVENTS.clear();
        Run closed = client.trigger("endless");
        Cluster.next(EVENTS);
        context.close();
        assertEquals(Run.State.SUCCEEDED, finished(closed).state());
    }

    @Test
    void listenersSurroundEachItemOfASingleThreadedJobThatFails() throws InterruptedException {
        start(job("audited", SIMPLE, "shardingTotalCount=8", "jobParameter=fail", "jobListenerTypes=AUDIT",
                "jobExecutorServiceHandlerType=SINGLE_THREAD"));
        Run run = finished(client.trigger("audited"));
        assertEquals(Run.State.FAILED, run.state());
        assertTrue(run.toJson().contains("the ledger is closed"), run.toJson());
        assertEquals(24, EVENTS.size());
        while (!EVENTS.isEmpty()) {
            String item = EVENTS.remove().replaceFirst("before \\{(\\d)=null}", "$1");
            assertTrue(EVENTS.remove().contains(" audited " + item + "/8 "));
            assertEquals("after {" + item + "=null}", EVENTS.remove());
        }
    }

    @Test
    void scriptAndHttpJobsRunInTheApplication(@TempDir Path folder) throws IOException, InterruptedException {
        Path script = Files.write(folder.resolve("job.sh"), Collections.singleton("echo \"$1\" > \"$0.out\""));
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        AtomicInteger status = new AtomicInteger(200);
        server.createContext("/", exchange -> {
            EVENTS.add(exchange.getRequestMethod() + " " + exchange.getRequestHeaders().getFirst("shardingContext")
                    + " " + StreamUtils.copyToString(exchange.getRequestBody(), StandardCharsets.UTF_8));
            exchange.sendResponseHeaders(status.get(), 1);
            exchange.getResponseBody().write('.');
            exchange.close();
        });
        server.start();
        opened.push(() -> server.stop(0));
        start(with(job("script", "elasticJobType=SCRIPT", ONE, "props.script.command.line=sh " + script),
                "call", "elasticJobType=HTTP", ONE, "shardingItemParameters=0=east", "props.http.method=PUT",
                "props.http.data=北京", "props.http.uri=http://127.0.0.1:" + server.getAddress().getPort()));
        assertEquals(Run.State.SUCCEEDED, run("script"));
        assertTrue(Files.readAllLines(folder.resolve("job.sh.out")).get(0).startsWith("{\"jobName\":\"script\","));
        assertEquals(Run.State.SUCCEEDED, run("call"));
        assertTrue(Cluster.next(EVENTS).matches("PUT \\{.*\"shardingParameter\":\"east\"} 北京"));
        status.set(500);
        assertEquals(Run.State.FAILED, run("call"));
    }

    @Test
    void aSettingThatCannotWorkStopsTheStart() {
        assertFails("elasticjob.jobs.bad: it needs a shardingTotalCount", job("bad", SIMPLE)::run);
        assertFails("one of elasticJobClass and elasticJobType", job("bad", ONE)::run);
        assertFails("\"0=a=b\" is not like 0=Beijing", job("bad", SIMPLE, ONE, "shardingItemParameters=0=a=b")::run);
        assertFails("timeZone \"GMT+25\"", job("bad", SIMPLE, ONE, "timeZone=GMT+25")::run);
        assertFails("no listener has the type MAIL", job("bad", SIMPLE, ONE, "jobListenerTypes=MAIL")::run);
        assertFails("it needs props.http.uri", job("bad", "elasticJobType=HTTP", ONE)::run);
        assertFails("\"PYTHON\" is neither", job("bad", "elasticJobType=PYTHON", ONE)::run);
        assertFails("elasticjob.jobs.bad: No qualifying bean", with(application(), "bad", SIMPLE, ONE)::run);
        assertFalse(client.getJob("bad").isPresent());
    }

    @Test
    void theOldStarterMustGo(@TempDir Path folder) throws IOException {
        Path starter = folder.resolve("org/apache/shardingsphere/elasticjob/lite/spring/boot/job");
        Files.createFile(Files.createDirectories(starter).resolve("ElasticJobProperties.class"));
        try (URLClassLoader loader = new URLClassLoader(new URL[] {folder.toUri().toURL()})) {
            assertFails("every job would run twice",
                    job("twice", SIMPLE, ONE).resourceLoader(new DefaultResourceLoader(loader))::run);
        }
    }

    @Test
    void switchedOffItNeedsNoCluster() {
        for (String off : new String[] {"--elasticjob.enabled=false", "--quorate.enabled=false"}) {
            try (ConfigurableApplicationContext context = job("idle", SIMPLE, ONE).run(off, "--quorate.server=")) {
                assertTrue(context.isRunning());
            }
        }
    }
}
