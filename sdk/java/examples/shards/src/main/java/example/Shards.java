package example;

import io.quorate.Job;
import io.quorate.JobContext;
import io.quorate.Overlap;
import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;

/** Start it several times: the processes share three shards, of which one takes longer than the interval. */
public final class Shards {
    private Shards() {}

    public static void main(String[] args) {
        Job job = Job.named("regions")
                .cron("0/2 * * * * ?")
                .shards("Beijing", "Shanghai", "Guangzhou")
                .overlap(Overlap.SKIP);
        QuorateWorker.builder(QuorateCluster.fromEnvironment(), "regions").job(job, Shards::settle).start();
    }

    private static void settle(JobContext context) throws InterruptedException {
        if (context.shardParam().equals("Guangzhou")) {
            Thread.sleep(3000);
        }
        context.log("settled " + context.shardParam());
        System.out.println("settled " + context.dueTime() + " " + context.shardParam() + " on " + context.worker());
    }
}
