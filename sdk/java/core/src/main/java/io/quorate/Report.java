package io.quorate;

import com.google.gson.JsonObject;
import java.util.Base64;

/** How an attempt ended, as the cluster is told. */
final class Report {
    final String ticket;
    final String result;
    private final long elapsed;
    private final byte[] tail;
    private final long outputBytes;
    /** The JSON that a success gives, or null. */
    private final byte[] value;

    Report(String ticket, String result, long elapsed, byte[] tail, long outputBytes, byte[] value) {
        this.ticket = ticket;
        this.result = result;
        this.elapsed = elapsed;
        this.tail = tail;
        this.outputBytes = outputBytes;
        this.value = value;
    }

    /** What it counts towards the size of an update. */
    int bytes() {
        return tail.length + (value == null ? 0 : value.length);
    }

    JsonObject toJson() {
        JsonObject body = new JsonObject();
        body.addProperty("ticket", ticket);
        body.addProperty("result", result);
        body.addProperty("elapsed_ms", elapsed);
        if (outputBytes > 0) {
            body.addProperty("tail", Base64.getEncoder().encodeToString(tail));
            body.addProperty("output_bytes", outputBytes);
        }
        if (value != null) {
            body.addProperty("value", Base64.getEncoder().encodeToString(value));
        }
        return body;
    }

    @Override
    public String toString() {
        return ticket + " " + result;
    }
}
