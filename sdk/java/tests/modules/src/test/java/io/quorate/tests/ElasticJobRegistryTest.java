package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import org.apache.shardingsphere.elasticjob.api.JobConfiguration;
import org.apache.shardingsphere.elasticjob.infra.pojo.JobConfigurationPOJO;
import org.apache.shardingsphere.elasticjob.infra.yaml.YamlEngine;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.builder.SpringApplicationBuilder;

/** The start of an application whose ZooKeeper, a real one that asks for a digest, is still there. */
class ElasticJobRegistryTest extends ModuleFixture {
    private static final String CRON = "0 0 0 1 1 ?";
    private static final String DIGEST = "shop:secret";

    private ServerCnxnFactory server;
    private String address;
    private ZooKeeper registry;

    @BeforeEach
    void startZooKeeper(@TempDir File folder) throws Exception {
        server = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 10);
        server.startup(new ZooKeeperServer(folder, folder, 2000));
        opened.push(server::shutdown);
        address = "127.0.0.1:" + server.getLocalPort();
        registry = new ZooKeeper(address, 30_000, event -> {});
        opened.push(registry);
        registry.addAuthInfo("digest", DIGEST.getBytes(StandardCharsets.UTF_8));
        create("/shop", "");
    }

    private void create(String path, String data) throws KeeperException, InterruptedException {
        registry.create(path, data.getBytes(StandardCharsets.UTF_8), ZooDefs.Ids.CREATOR_ALL_ACL,
                CreateMode.PERSISTENT);
    }

    /** Writes the job's copy with ElasticJob's own code. */
    private void register(String job, String cron, String parameter) throws KeeperException, InterruptedException {
        JobConfiguration copy = JobConfiguration.newBuilder(job, 2).cron(cron).jobParameter(parameter).misfire(false)
                .monitorExecution(false).shardingItemParameters("0=北京,1=b").setProperty("streaming.process", "true")
                .build();
        create("/shop/" + job, "");
        create("/shop/" + job + "/config", YamlEngine.marshal(JobConfigurationPOJO.fromJobConfiguration(copy)));
        create("/shop/" + job + "/instances", "");
    }

    private SpringApplicationBuilder moved(String job) {
        String key = "elasticjob.jobs." + job + ".";
        return application(ElasticJobTest.Simple.class).properties("quorate.group=" + job,
                "elasticjob.regCenter.serverLists=" + address, "elasticjob.regCenter.namespace=shop",
                "elasticjob.regCenter.digest=" + DIGEST,
                key + "elasticJobClass=" + ElasticJobTest.Simple.class.getName(), key + "shardingTotalCount=2",
                key + "shardingItemParameters=0=北京,1=b", key + "cron=" + CRON, key + "jobParameter=010",
                key + "props.streaming.process=true");
    }

    @Test
    void anEditThatIsOnlyInZooKeeperStopsTheStartUnlessItIsOverwritten() throws Exception {
        register("edited", "0 0 3 * * ?", "8");
        assertFails("/shop/edited/config, which differs in [cron, jobParameter]", moved("edited")::run);
        assertFalse(client.getJob("edited").isPresent());
        start(moved("edited").properties("elasticjob.jobs.edited.overwrite=true"));
        start(moved("unregistered"));
    }

    @Test
    void anOldInstanceThatIsStillUpStopsTheStartUnlessTheJobsStartPaused() throws Exception {
        register("live", CRON, "010");
        create("/shop/live/instances/old@-@1", "");
        assertFails("still has it on [old@-@1], so it would run twice", moved("live")::run);
        start(moved("live").properties("quorate.start-paused=true")).close();
        assertTrue(client.getJob("live").get().isPaused());
        registry.delete("/shop/live/instances/old@-@1", -1);
        start(moved("live"));
    }

    @Test
    void aZooKeeperThatCannotBeReadStopsTheStart() throws Exception {
        register("unread", CRON, "010");
        assertFails("NoAuth", moved("unread").properties("elasticjob.regCenter.digest=")::run);
        registry.close();
        server.shutdown();
        assertFails("If all have moved, remove elasticjob.reg-center",
                moved("unread").properties("elasticjob.regCenter.connectionTimeoutMilliseconds=100")::run);
    }
}
