package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** What a bulk call did to its jobs or timers. */
public final class Counts {
    private final long created;
    private final long updated;
    private final long unchanged;
    private final List<String> warnings = new ArrayList<>();

    Counts(JsonObject answer) {
        created = Json.required(answer, "created").getAsLong();
        updated = Json.required(answer, "updated").getAsLong();
        unchanged = Json.required(answer, "unchanged").getAsLong();
        if (answer.has("warnings")) {
            warnings.addAll(Json.list(answer, "warnings", Counts::warning));
        }
    }

    /** The sum of a call's parts. */
    Counts(List<Counts> parts) {
        created = parts.stream().mapToLong(Counts::created).sum();
        updated = parts.stream().mapToLong(Counts::updated).sum();
        unchanged = parts.stream().mapToLong(Counts::unchanged).sum();
        parts.forEach(part -> warnings.addAll(part.warnings));
    }

    /** How many are new. */
    public long created() {
        return created;
    }

    /** How many were changed. */
    public long updated() {
        return updated;
    }

    /** How many stay as they were. */
    public long unchanged() {
        return unchanged;
    }

    /** Why jobs that were written may not do what was meant, each as the job's name, a colon and the message. */
    public List<String> warnings() {
        return Collections.unmodifiableList(warnings);
    }

    @Override
    public String toString() {
        return created + " created, " + updated + " updated, " + unchanged + " unchanged";
    }

    private static String warning(JsonElement json) {
        JsonObject warning = json.getAsJsonObject();
        return Json.text(warning, "job") + ": " + Json.text(warning, "message");
    }
}
