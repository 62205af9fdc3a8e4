package example;

import org.apache.shardingsphere.elasticjob.api.ShardingContext;
import org.apache.shardingsphere.elasticjob.simple.job.SimpleJob;
import org.springframework.stereotype.Component;

/** Settles one city for each sharding item. */
@Component
public class SettleJob implements SimpleJob {
    @Override
    public void execute(ShardingContext context) {
        System.out.println("settled " + context.getShardingParameter() + " in " + context.getJobParameter() + ", item "
                + context.getShardingItem() + " of " + context.getShardingTotalCount());
    }
}
