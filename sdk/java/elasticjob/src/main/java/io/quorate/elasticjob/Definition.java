package io.quorate.elasticjob;

import io.quorate.Job;
import io.quorate.Missed;
import io.quorate.Overlap;
import io.quorate.spring.QuartzCron;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.stream.Collectors;

/** Turns one job's settings into its schedule, shards and policies, as {@code quorate import elasticjob} does. */
final class Definition {
    private static final int MOST_SHARDS = 1000;
    /** How long ZooKeeper waits, by default, before an instance counts as gone. */
    private static final Duration ZOOKEEPER_TIMEOUT = Duration.ofSeconds(60);
    private static final List<String> ACTION_PROPS =
            Arrays.asList("script.command.line", "http.uri", "http.method", "http.data");

    private final JobSettings settings;
    private final Consumer<String> remarks;

    Definition(JobSettings settings, Consumer<String> remarks) {
        this.settings = settings;
        this.remarks = remarks;
    }

    Job job(String name) {
        Job job = withPolicies(withShards(Job.named(name).timezone(zone())));
        if (!settings.description.isEmpty()) {
            job = job.description(settings.description);
        }
        if (!settings.jobParameter.isEmpty()) {
            job = job.param(settings.jobParameter);
        }
        if (settings.cron.trim().isEmpty()) {
            remarks.accept("it has no cron; start it with QuorateClient.trigger or `quorate trigger`");
            return job;
        }
        return QuartzCron.schedule(job, settings.cron, remarks);
    }

    /** Jobs of one class or type that share it differ only in schedule. A count of shards only divides the work. */
    Map<String, String> data() {
        Map<String, String> data = new TreeMap<>();
        data.put("jobParameter", settings.jobParameter);
        data.put("shardingItemParameters", Arrays.stream(settings.shardingItemParameters.split(","))
                .map(pair -> pair.trim().replaceAll("\\s*=\\s*", "=")).sorted().collect(Collectors.joining(",")));
        ACTION_PROPS.forEach(key -> data.put(key, settings.props.getProperty(key, "")));
        data.values().removeIf(String::isEmpty);
        return data;
    }

    private String zone() {
        String name = settings.timeZone.trim();
        TimeZone zone = name.isEmpty() ? TimeZone.getDefault() : TimeZone.getTimeZone(name);
        // The JDK answers GMT to a name that it does not know.
        if (!name.isEmpty() && !name.equals("GMT") && zone.getID().equals("GMT")) {
            throw new IllegalArgumentException("timeZone \"" + name + "\" is not a zone such as GMT+08:00");
        }
        return zone.toZoneId().getId();
    }

    private Job withShards(Job job) {
        int count = settings.shardingTotalCount;
        if (count < 1 || count > MOST_SHARDS) {
            throw new IllegalArgumentException("it needs a shardingTotalCount from 1 to " + MOST_SHARDS);
        }
        if (settings.shardingItemParameters.trim().isEmpty()) {
            return job.shards(count);
        }
        String[] params = new String[count];
        Arrays.fill(params, "");
        for (String pair : settings.shardingItemParameters.split(",")) {
            String[] parts = pair.trim().split("=");
            if (parts.length != 2 || !parts[0].trim().matches("\\d{1,9}")) {
                throw new IllegalArgumentException("shardingItemParameters: \"" + pair + "\" is not like 0=Beijing");
            }
            int item = Integer.parseInt(parts[0].trim());
            if (item < count) {
                params[item] = parts[1].trim();
            } else {
                remarks.accept("there is no item " + item + ", so its parameter is left out");
            }
        }
        return job.shards(params);
    }

    private Job withPolicies(Job plain) {
        Job job = settings.misfire ? plain.overlap(Overlap.LATEST) : plain.overlap(Overlap.SKIP).missed(Missed.SKIP);
        if (settings.failover && settings.monitorExecution) {
            return job.failover(true).lease(ZOOKEEPER_TIMEOUT);
        }
        if (settings.failover) {
            remarks.accept("failover had no effect without monitorExecution, so it is off; set both if you want it");
        }
        return job;
    }
}
