package io.quorate;

import com.google.gson.JsonObject;
import java.util.Arrays;
import java.util.Base64;

/** What an attempt logs. It keeps the start for uploading, as far as the limits allow, and the tail for the report. */
final class Output {
    static final int TAIL_BYTES = 2048;
    static final int KEPT_BYTES = 16 << 20;
    private static final byte[] NOTHING = new byte[0];

    /** Where output waits to be uploaded, within a budget that all attempts share. */
    interface Store {
        /** Called at the first write. */
        void open(Output output);

        /** Counts these bytes against the budget, and says how many may be kept. */
        int reserve(int bytes);

        /** An attempt has ended with more than its tail. */
        void hurry();
    }

    /** A stretch to upload. */
    static final class Part {
        final Output output;
        final int offset;
        final byte[] data;
        final boolean end;

        Part(Output output, int offset, byte[] data, boolean end) {
            this.output = output;
            this.offset = offset;
            this.data = data;
            this.end = end;
        }

        JsonObject toJson() {
            JsonObject body = new JsonObject();
            body.addProperty("ticket", output.ticket);
            body.addProperty("offset", offset);
            body.addProperty("data", Base64.getEncoder().encodeToString(data));
            body.addProperty("end", end);
            return body;
        }
    }

    final Session session;
    private final String ticket;
    private final Store store;
    /** The output from {@link #forgotten} up to {@link #kept}. */
    private byte[] start = NOTHING;
    private int forgotten;
    private int kept;
    /** A ring, in which byte n of the output is at n modulo its length. */
    private byte[] ring = NOTHING;
    private long total;
    private int wanted;
    /** How far the parts without an end have reached. */
    private int sent;
    private boolean ended;
    private boolean settled;

    Output(Session session, String ticket, Store store) {
        this.session = session;
        this.ticket = ticket;
        this.store = store;
    }

    synchronized void write(byte[] bytes) {
        if (ended) {
            return;
        }
        if (ring.length == 0) {
            ring = new byte[TAIL_BYTES];
            store.open(this);
        }
        // Once a byte has been left out, keeping later ones would hide the gap.
        if (kept == total && !settled) {
            int taken = store.reserve(Math.min(bytes.length, KEPT_BYTES - kept));
            int needed = kept - forgotten + taken;
            if (needed > start.length) {
                start = Arrays.copyOf(start, Math.min(KEPT_BYTES, Math.max(needed, 2 * start.length)));
            }
            System.arraycopy(bytes, 0, start, kept - forgotten, taken);
            kept += taken;
        }
        for (int i = Math.max(0, bytes.length - TAIL_BYTES); i < bytes.length; i++) {
            ring[(int) ((total + i) % TAIL_BYTES)] = bytes[i];
        }
        total += bytes.length;
    }

    /** Ends the output. */
    synchronized Report report(String result, long elapsed, byte[] value) {
        ended = true;
        byte[] tail = new byte[(int) Math.min(total, TAIL_BYTES)];
        for (int i = 0; i < tail.length; i++) {
            tail[i] = ring[(int) ((total - tail.length + i) % TAIL_BYTES)];
        }
        if (total > TAIL_BYTES && kept > 0) {
            store.hurry();
        } else {
            settled = true;
        }
        return new Report(ticket, result, elapsed, tail, total, value);
    }

    /** What the node has not had yet, up to {@code room} bytes, or null. */
    synchronized Part nextPart(int room) {
        if (settled || wanted == kept && !ended) {
            return null;
        }
        int until = Math.min(kept, wanted + room);
        // A node that has these bytes would ignore the part, yet answer as if it had its end.
        boolean repeated = wanted < until && until <= sent;
        boolean end = ended && until == kept && !repeated;
        sent = end ? sent : Math.max(sent, until);
        return new Part(this, wanted, Arrays.copyOfRange(start, wanted - forgotten, until - forgotten), end);
    }

    /** Another node is in use, which has none of it. */
    synchronized void rewind() {
        wanted = 0;
        settled |= forgotten > 0;
    }

    /** Frees what the node has, which was kept only for a change of node, and gives its size. */
    synchronized int forgetUploaded() {
        int freed = wanted - forgotten;
        // Waiting for half keeps the copying in proportion to the output.
        if (settled || freed == 0 || freed < kept - wanted) {
            return 0;
        }
        start = Arrays.copyOfRange(start, freed, kept - forgotten);
        forgotten = wanted;
        return freed;
    }

    synchronized boolean hasEnded() {
        return ended;
    }

    /** Nothing more will be uploaded. */
    synchronized boolean isSettled() {
        return settled;
    }

    /** Uploads nothing more. */
    synchronized void abandon() {
        settled = true;
    }

    /** The node wants {@code next} after this part, or with null, no more. */
    synchronized void answered(Part part, Long next) {
        if (next == null || next > kept || next < forgotten || part.end && next == kept) {
            settled = true;
        } else {
            wanted = next.intValue();
        }
    }

    /** Once nothing more will be uploaded, frees the start and gives its size. Until then it gives -1. */
    synchronized int release() {
        if (!settled) {
            return -1;
        }
        start = NOTHING;
        return kept - forgotten;
    }
}
