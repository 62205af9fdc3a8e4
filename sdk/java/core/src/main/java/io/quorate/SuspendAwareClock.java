package io.quorate;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.LongSupplier;

/**
 * Monotonic milliseconds that count a suspend, so that a hold has run out when its host wakes. Linux's monotonic clock
 * stands still meanwhile, and its uptime does not.
 */
final class SuspendAwareClock {
    /** A smaller difference between two clocks may be only their resolution. */
    private static final long LEAST_JUMP_MS = 50;

    private final LongSupplier monotonic;
    private final LongSupplier wall;
    private final LongSupplier uptime;
    private final long uptimeAtZero;
    private volatile long wallOffset;
    private volatile long suspended;

    SuspendAwareClock(LongSupplier monotonic, LongSupplier wall, LongSupplier uptime) {
        this.monotonic = monotonic;
        this.wall = wall;
        this.uptime = uptime;
        long time = monotonic.getAsLong();
        uptimeAtZero = uptime.getAsLong() - time;
        wallOffset = wall.getAsLong() - time;
    }

    static SuspendAwareClock ofSystem() {
        long origin = System.nanoTime();
        return new SuspendAwareClock(
                () -> (System.nanoTime() - origin) / 1_000_000,
                System::currentTimeMillis,
                SuspendAwareClock::readUptime);
    }

    long now() {
        // The uptime is slow to read, so it is read only when the wall clock has jumped, as it does after a suspend.
        long offset = wall.getAsLong() - monotonic.getAsLong();
        if (Math.abs(offset - wallOffset) > LEAST_JUMP_MS) {
            measureSuspended(offset);
        }
        return monotonic.getAsLong() + suspended;
    }

    private synchronized void measureSuspended(long offset) {
        long measured = uptime.getAsLong() - monotonic.getAsLong() - uptimeAtZero;
        if (measured > suspended + LEAST_JUMP_MS) {
            suspended = measured;
        }
        wallOffset = offset;
    }

    /** It stays 0 on other systems than Linux, which never reads as a suspend. */
    private static long readUptime() {
        try {
            String seconds = Files.readAllLines(Paths.get("/proc/uptime")).get(0).split(" ")[0];
            return (long) (Double.parseDouble(seconds) * 1000);
        } catch (IOException e) {
            return 0;
        }
    }
}
