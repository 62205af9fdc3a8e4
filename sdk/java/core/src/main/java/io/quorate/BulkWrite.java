package io.quorate;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.function.LongConsumer;

/** One call that writes any number of jobs or timers, in parts that each fit in one request. */
final class BulkWrite {
    /** What is written, and how much of it a part holds. */
    enum Kind {
        /**
         * Less than a request may hold, since firing waits while a part is applied. So few bytes also keep a part
         * within the limits on values and on lists and tables.
         */
        JOB("name", 2000, 1 << 20),
        TIMER("key", 10_000, 8 << 20);

        private final String identifier;
        private final int itemsPerPart;
        private final int bytesPerPart;

        Kind(String identifier, int itemsPerPart, int bytesPerPart) {
            this.identifier = identifier;
            this.itemsPerPart = itemsPerPart;
            this.bytesPerPart = bytesPerPart;
        }
    }

    private final Kind kind;
    private final Function<JsonArray, Counts> post;
    private final LongConsumer progress;
    private final List<Counts> answers = new ArrayList<>();
    /** Where each document of the part stands in what the caller gave. */
    private final List<Long> indexes = new ArrayList<>();
    private JsonArray part = new JsonArray();
    /** Of the part's body: its opening bracket, and each document with the sign that follows it. */
    private long bytes = 1;
    private long written;

    BulkWrite(Kind kind, Function<JsonArray, Counts> post, LongConsumer progress) {
        this.kind = kind;
        this.post = post;
        this.progress = progress;
    }

    /** Sends the part first, if that has no room for this. A document that is larger than a part goes alone. */
    void add(long index, JsonObject document) {
        long size = document.toString().getBytes(StandardCharsets.UTF_8).length + 1L;
        if (part.size() == kind.itemsPerPart || bytes + size > kind.bytesPerPart) {
            send();
        }
        part.add(document);
        indexes.add(index);
        bytes += size;
    }

    Counts finish() {
        send();
        return new Counts(answers);
    }

    private void send() {
        if (part.isEmpty()) {
            return;
        }
        try {
            answers.add(post.apply(part));
        } catch (QuorateException e) {
            throw restated(e).afterWriting(written);
        }
        written += part.size();
        part = new JsonArray();
        indexes.clear();
        bytes = 1;
        progress.accept(written);
    }

    /** Makes the failure of one part speak of the whole call. */
    private QuorateException restated(QuorateException failure) {
        String noun = Json.word(kind);
        String stopped = written == 0 ? "" : "it stopped after writing " + written + " " + noun + "s: ";
        if (failure.isTransient()) {
            // Codes such as no_quorum promise that nothing was changed.
            return written == 0 ? failure : QuorateException.unanswered(stopped + failure.getMessage(), true, failure);
        }
        JsonObject problem = new JsonObject();
        String detail = failure.getMessage();
        if (failure.index() >= 0) {
            long index = indexes.get(failure.index());
            String name = Json.text(part.get(failure.index()).getAsJsonObject(), kind.identifier);
            detail = noun + " \"" + name + "\" at index " + index + ": " + detail.replaceFirst("^\\[\\d+][.:] ?", "");
            problem.addProperty("index", index);
        }
        problem.addProperty("code", failure.code());
        problem.addProperty("detail", stopped + detail);
        return QuorateException.of(failure.status(), problem);
    }
}
