package io.quorate;

import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;

/** Offers that wait for a free slot, in order of first arrival. */
final class Offers {
    /** The leader repeats a standing offer each second, so one not heard of for this long has gone. */
    private static final long LIFETIME = 2000;

    private final Map<String, Long> expiries = new LinkedHashMap<>();
    private long nextSweep = Long.MIN_VALUE;

    void add(String ticket, long now) {
        if (nextSweep <= now) {
            nextSweep = now + LIFETIME;
            expiries.values().removeIf(expiry -> expiry <= now);
        }
        expiries.put(ticket, now + LIFETIME);
    }

    void remove(String ticket) {
        expiries.remove(ticket);
    }

    void clear() {
        expiries.clear();
    }

    /** Takes the first that still stands, or gives null. */
    String next(long now) {
        Iterator<Map.Entry<String, Long>> line = expiries.entrySet().iterator();
        while (line.hasNext()) {
            Map.Entry<String, Long> offer = line.next();
            line.remove();
            if (offer.getValue() > now) {
                return offer.getKey();
            }
        }
        return null;
    }
}
