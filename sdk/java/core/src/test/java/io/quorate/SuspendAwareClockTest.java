package io.quorate;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class SuspendAwareClockTest {
    private long monotonic;
    private long wall = 1_000_000;
    private long uptime = 5000;

    @Test
    void countsASuspendButNotAClockThatWasSet() {
        SuspendAwareClock clock = new SuspendAwareClock(() -> monotonic, () -> wall, () -> uptime);
        monotonic += 100;
        uptime += 100;
        wall += 3_600_000;
        assertEquals(100, clock.now());

        wall += 60_000;
        uptime += 60_000;
        assertEquals(60_100, clock.now());
    }
}
