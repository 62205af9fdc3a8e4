package io.quorate.elasticjob;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Watcher.Event.KeeperState;
import org.apache.zookeeper.ZooKeeper;

/**
 * The ZooKeeper that the application's settings name. It is only read, and stops the start while Quorate would run a
 * job with other settings than ElasticJob did, or beside it.
 */
final class ReplacedRegistry {
    private static final int SESSION_MILLIS = 10_000;
    private static final int DEFAULT_CONNECT_MILLIS = 15_000;

    private final String servers;
    private final String root;
    private final String digest;
    private final int connectMillis;

    /** The namespace and the digest may be empty, and the time 0, as in ElasticJob's settings. */
    ReplacedRegistry(String servers, String namespace, String digest, int connectMillis) {
        this.servers = servers;
        this.root = namespace.isEmpty() ? "/" : "/" + namespace + "/";
        this.digest = digest;
        this.connectMillis = connectMillis > 0 ? connectMillis : DEFAULT_CONNECT_MILLIS;
    }

    /** It throws an {@link IllegalStateException} that names each job at fault. */
    void requireAllMoved(Map<String, JobSettings> jobs, boolean startsPaused) {
        List<String> faults;
        try {
            faults = read(jobs, startsPaused);
        } catch (IOException | KeeperException e) {
            throw new IllegalStateException("cannot read ZooKeeper at " + servers + " to see that no job was edited or"
                    + " still runs there: " + e.getMessage() + ". If all have moved, remove elasticjob.reg-center", e);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException("interrupted while reading ZooKeeper", e);
        }
        if (!faults.isEmpty()) {
            throw new IllegalStateException(String.join(". ", faults));
        }
    }

    private List<String> read(Map<String, JobSettings> jobs, boolean startsPaused)
            throws IOException, KeeperException, InterruptedException {
        CountDownLatch connected = new CountDownLatch(1);
        ZooKeeper zooKeeper = new ZooKeeper(servers, SESSION_MILLIS, event -> {
            if (event.getState() == KeeperState.SyncConnected) {
                connected.countDown();
            }
        });
        try {
            if (!connected.await(connectMillis, TimeUnit.MILLISECONDS)) {
                throw new IOException("it does not answer");
            }
            if (!digest.isEmpty()) {
                zooKeeper.addAuthInfo("digest", digest.getBytes(StandardCharsets.UTF_8));
            }
            List<String> faults = new ArrayList<>();
            for (Map.Entry<String, JobSettings> job : jobs.entrySet()) {
                check(zooKeeper, job.getKey(), job.getValue(), startsPaused, faults);
            }
            return faults;
        } finally {
            zooKeeper.close();
        }
    }

    private void check(ZooKeeper zooKeeper, String name, JobSettings settings, boolean startsPaused,
            List<String> faults) throws IOException, KeeperException, InterruptedException {
        String place = "elasticjob.jobs." + name + ": ";
        String config = root + name + "/config";
        if (!settings.overwrite && zooKeeper.exists(config, false) != null) {
            List<String> edited = settings.differences(SettingsReader.stored(zooKeeper.getData(config, false, null)));
            if (!edited.isEmpty()) {
                faults.add(place + "ElasticJob ran the copy in ZooKeeper's " + config + ", which differs in " + edited
                        + "; copy those into the settings, or set overwrite to true to drop them");
            }
        }
        String instances = root + name + "/instances";
        if (!settings.disabled && !startsPaused && zooKeeper.exists(instances, false) != null) {
            List<String> live = zooKeeper.getChildren(instances, false);
            if (!live.isEmpty()) {
                faults.add(place + "ElasticJob still has it on " + live + ", so it would run twice; stop those"
                        + " instances first, or set quorate.start-paused=true");
            }
        }
    }
}
