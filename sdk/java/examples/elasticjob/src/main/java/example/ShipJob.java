package example;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.shardingsphere.elasticjob.api.ShardingContext;
import org.apache.shardingsphere.elasticjob.dataflow.job.DataflowJob;
import org.springframework.stereotype.Component;

/** Ships the waiting orders, two at a time. The queue stands in for a table. */
@Component
public class ShipJob implements DataflowJob<Integer> {
    private final BlockingQueue<Integer> orders = new LinkedBlockingQueue<>(Arrays.asList(1, 2, 3, 4, 5));

    @Override
    public List<Integer> fetchData(ShardingContext context) {
        List<Integer> batch = new ArrayList<>();
        orders.drainTo(batch, 2);
        return batch;
    }

    @Override
    public void processData(ShardingContext context, List<Integer> batch) {
        System.out.println("shipped " + batch);
    }
}
