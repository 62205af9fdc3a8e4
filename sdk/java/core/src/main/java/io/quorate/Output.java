package io.quorate;

import com.google.gson.JsonObject;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.function.BooleanSupplier;

/** What an attempt logs. It keeps the start for uploading, as far as the limits allow, and the tail for the report. */
final class Output {
    static final int TAIL_BYTES = 2048;
    static final int KEPT_BYTES = 16 << 20;
    /** One array that doubles could take twice the heap that the budget counts. */
    private static final int CHUNK_BYTES = 1024;
    private static final int SPILL_BYTES = 1 << 20;
    private static final byte[] NOTHING = new byte[0];

    /** Where output waits to be uploaded, within a budget that all attempts share. */
    interface Store {
        /** Called at the first write. */
        void open(Output output);

        /** See {@link OutputBudget#reserve}. */
        int reserve(int bytes, boolean patient, BooleanSupplier mayWait);

        void free(int bytes);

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
    /** The output up to {@link #kept}. The chunks before {@link #spilled} are null. */
    private final List<byte[]> chunks = new ArrayList<>();
    /** The output up to {@link #spilled}, unless it has failed. */
    private final SpillFile spill = new SpillFile();
    private boolean spillFailed;
    private int spilled;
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

    /** It may wait for room. It holds no lock meanwhile, since the uploader needs this object's to make room. */
    void write(byte[] bytes, boolean ownThread, BooleanSupplier mayWait) {
        int keepable;
        boolean patient;
        synchronized (this) {
            keepable = keepable(bytes.length);
            // An attempt that says little is not held up by those that say much.
            patient = ownThread && total + bytes.length > TAIL_BYTES;
        }
        int reserved = keepable == 0 ? 0
                : store.reserve(keepable, patient, () -> mayWait.getAsBoolean() && keepable(1) > 0);
        store.free(reserved - append(bytes, reserved));
    }

    private synchronized int keepable(int bytes) {
        // Once a byte has been left out, keeping later ones would hide the gap.
        return ended || settled || kept < total ? 0 : Math.min(bytes, KEPT_BYTES - kept);
    }

    /** Gives how many of the reserved bytes it has used. */
    private synchronized int append(byte[] bytes, int reserved) {
        if (ended) {
            return 0;
        }
        if (ring.length == 0) {
            ring = new byte[TAIL_BYTES];
            store.open(this);
        }
        int taken = keepable(reserved);
        for (int done = 0; done < taken;) {
            int at = kept % CHUNK_BYTES;
            if (at == 0) {
                chunks.add(new byte[CHUNK_BYTES]);
            }
            int length = Math.min(taken - done, CHUNK_BYTES - at);
            System.arraycopy(bytes, done, chunks.get(kept / CHUNK_BYTES), at, length);
            done += length;
            kept += length;
        }
        for (int i = Math.max(0, bytes.length - TAIL_BYTES); i < bytes.length; i++) {
            ring[(int) ((total + i) % TAIL_BYTES)] = bytes[i];
        }
        total += bytes.length;
        return taken;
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

    /**
     * What the node has not had yet, up to {@code room} bytes, or null. Once the attempt has ended, a node closes an
     * upload that has been idle for 10 s. One that is partly freed therefore always has a part, if only an empty one.
     */
    synchronized Part nextPart(int room) {
        if (settled || spilled == 0 && (room == 0 || wanted == kept && !ended)) {
            return null;
        }
        int until = Math.min(kept, wanted + room);
        // A node that has these bytes would ignore the part, yet answer as if it had its end.
        boolean repeated = wanted < until && until <= sent;
        boolean end = ended && until == kept && !repeated;
        sent = end ? sent : Math.max(sent, until);
        try {
            return new Part(this, wanted, read(wanted, until), end);
        } catch (IOException e) {
            // The readers of the run are told how much is missing.
            settled = true;
            return null;
        }
    }

    private byte[] read(int from, int until) throws IOException {
        byte[] data = new byte[until - from];
        if (from < spilled) {
            spill.read(from, data, Math.min(until, spilled) - from);
        }
        for (int at = Math.max(from, spilled); at < until;) {
            int length = Math.min(until - at, CHUNK_BYTES - at % CHUNK_BYTES);
            System.arraycopy(chunks.get(at / CHUNK_BYTES), at % CHUNK_BYTES, data, at - from, length);
            at += length;
        }
        return data;
    }

    /** Another node is in use, which takes output only from its start. If that is gone, the upload ends here. */
    synchronized void rewind() {
        wanted = 0;
        settled |= spillFailed;
    }

    /** Moves to disk what the node has, which is kept only for a change of node, and gives its size. */
    synchronized int spillUploaded() {
        // One that has ended goes first, and is soon freed whole.
        if (settled || ended || wanted <= spilled) {
            return 0;
        }
        try {
            for (int at = spilled; at < wanted && !spillFailed; at += SPILL_BYTES) {
                spill.append(read(at, Math.min(wanted, at + SPILL_BYTES)));
            }
        } catch (IOException e) {
            // Keeping it in memory would hold up every handler that logs, for as long as this attempt runs.
            spillFailed = true;
        }
        int freed = wanted - spilled;
        chunks.subList(spilled / CHUNK_BYTES, wanted / CHUNK_BYTES).replaceAll(chunk -> null);
        spilled = wanted;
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
        if (next == null || next > kept || spillFailed && next < spilled || part.end && next == kept) {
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
        chunks.clear();
        spill.delete();
        return kept - spilled;
    }
}
