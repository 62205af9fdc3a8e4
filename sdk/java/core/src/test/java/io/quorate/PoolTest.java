package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.concurrent.Phaser;
import org.junit.jupiter.api.Test;

class PoolTest {
    @Test
    void noTaskWaitsForAnother() throws InterruptedException {
        Pool pool = new Pool();
        for (int round = 0; round < 20; round++) {
            Phaser together = new Phaser(51);
            for (int task = 0; task < 50; task++) {
                pool.add(together::arriveAndAwaitAdvance);
            }
            pool.recruit();
            assertEquals(1, together.awaitAdvanceInterruptibly(together.arrive()));
        }
        pool.close();
    }
}
