package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;

/** The cluster refused a call, or did not answer it. */
public final class QuorateException extends RuntimeException {
    private static final long serialVersionUID = 1L;
    private static final String OUTCOME_UNKNOWN = "outcome_unknown";

    private final int status;
    private final String code;
    private final int index;
    private long written;

    private QuorateException(int status, String code, String detail, int index, Throwable cause) {
        super(detail, cause);
        this.status = status;
        this.code = code;
        this.index = index;
    }

    static QuorateException of(int status, JsonObject problem) {
        return new QuorateException(status, Json.required(problem, "code").getAsString(), Json.text(problem, "detail"),
                Json.optional(problem, "index", JsonElement::getAsInt, -1), null);
    }

    static QuorateException unanswered(String detail, boolean sent, Throwable cause) {
        return new QuorateException(0, sent ? OUTCOME_UNKNOWN : "unreachable", detail, -1, cause);
    }

    /** The HTTP status, or 0 if there was no answer. */
    public int status() {
        return status;
    }

    /**
     * The API's stable code, such as {@code invalid}, {@code forbidden} or {@code not_found}. After {@code no_quorum}
     * or {@code unreachable} nothing was changed. After {@code outcome_unknown} a write may have been committed.
     */
    public String code() {
        return code;
    }

    /** Whether the same call may succeed later. */
    public boolean isTransient() {
        return status == 0 || status == 408 || status >= 500;
    }

    /** How many jobs or timers a bulk call had written, in the parts before the one that failed. Otherwise 0. */
    public long written() {
        return written;
    }

    QuorateException afterWriting(long count) {
        written = count;
        return this;
    }

    boolean mayHaveHappened() {
        return OUTCOME_UNKNOWN.equals(code) || status == 500;
    }

    /** Of a poll or an update: whether it lasts until someone mends the token or the request. A conflict passes. */
    boolean refusesWorker() {
        return !isTransient() && status != 409;
    }

    /** The item of a list that is at fault, or -1. */
    int index() {
        return index;
    }
}
