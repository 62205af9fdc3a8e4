package io.quorate;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import java.util.List;

/**
 * How a run stands, and what its shards gave. A result is a {@code Map<String, Object>}, a {@code List<Object>}, a
 * {@code String}, a {@code BigDecimal}, a {@code Boolean} or null. None can be changed, since attempts share them.
 */
public final class Results {
    private final Run.State state;
    private final JsonArray json;
    private List<Object> values;

    Results(JsonObject answer) {
        state = Json.constant(answer, "state", Run.State.class);
        json = Json.required(answer, "results").getAsJsonArray();
    }

    /** The run's state. */
    public Run.State state() {
        return state;
    }

    /** One for each shard, by its index. A shard that gave none has null. */
    public synchronized List<Object> results() {
        if (values == null) {
            values = JsonValues.readList(json);
        }
        return values;
    }

    /** The result of a run with one shard, or null if it gave none. */
    public Object result() {
        if (json.size() > 1) {
            throw new IllegalStateException("the run has " + json.size() + " shards, so use results()");
        }
        return json.isEmpty() ? null : results().get(0);
    }

    /** All the results as a JSON array, for a mapper of your own. */
    public String resultsJson() {
        return json.toString();
    }

    @Override
    public String toString() {
        return Json.word(state) + " " + json;
    }
}
