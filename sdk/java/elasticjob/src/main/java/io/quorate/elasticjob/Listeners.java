package io.quorate.elasticjob;

import io.quorate.JobContext;
import io.quorate.JobHandler;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.Collectors;
import org.apache.shardingsphere.elasticjob.infra.listener.ElasticJobListener;
import org.apache.shardingsphere.elasticjob.infra.listener.ElasticJobListenerFactory;
import org.apache.shardingsphere.elasticjob.infra.listener.ShardingContexts;

/** A job's listeners. Each item has its own, and they see what they would on an instance that had only that item. */
final class Listeners {
    private Listeners() {}

    static JobHandler around(JobHandler item, List<String> types) {
        Map<Integer, List<ElasticJobListener>> byItem = new ConcurrentHashMap<>();
        // Made now, so that an unknown type stops the start.
        byItem.put(0, create(types));
        return attempt -> {
            List<ElasticJobListener> listeners = byItem.computeIfAbsent(attempt.shard(), shard -> create(types));
            ShardingContexts contexts = new ShardingContexts(ElasticJobApi.taskId(attempt), attempt.job(),
                    attempt.shards(), ElasticJobApi.jobParameter(attempt),
                    Collections.singletonMap(attempt.shard(), ElasticJobApi.itemParameter(attempt)));
            tell(listeners, listener -> listener.beforeJobExecuted(contexts), attempt);
            try {
                item.handle(attempt);
            } finally {
                tell(listeners, listener -> listener.afterJobExecuted(contexts), attempt);
            }
        };
    }

    private static List<ElasticJobListener> create(List<String> types) {
        return types.stream().map(type -> ElasticJobListenerFactory.createListener(type).orElseThrow(
                        () -> new IllegalArgumentException("jobListenerTypes: no listener has the type " + type)))
                .sorted(Comparator.comparingInt(ElasticJobListener::order)).collect(Collectors.toList());
    }

    /** As in ElasticJob, a listener that throws stops the later listeners, but not the job. */
    private static void tell(List<ElasticJobListener> all, Consumer<ElasticJobListener> event, JobContext attempt) {
        try {
            all.forEach(event);
        } catch (Throwable e) {
            attempt.log("A listener failed: " + e);
            Logger.getLogger("io.quorate").log(Level.SEVERE, "A listener of job " + attempt.job() + " failed", e);
        }
    }
}
