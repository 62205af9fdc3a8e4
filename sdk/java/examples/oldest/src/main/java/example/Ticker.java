package example;

import io.quorate.JobContext;
import io.quorate.Placement;
import io.quorate.spring.QuorateJob;
import java.time.Duration;
import java.time.Instant;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Start it several times: only the instance that has been up longest ticks. */
@SpringBootApplication
public class Ticker {
    public static void main(String[] args) {
        SpringApplication.run(Ticker.class, args);
    }

    @QuorateJob(name = "tick", every = "1s", placement = Placement.OLDEST)
    public void tick(JobContext context) {
        long late = Duration.between(context.dueTime(), Instant.now()).toMillis();
        System.out.println("tick " + context.dueTime() + " on " + context.worker() + ", " + late + " ms late");
    }
}
