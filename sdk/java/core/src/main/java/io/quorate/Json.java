package io.quorate;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;

/** Short ways to read and build JSON. A value of the wrong shape throws a runtime exception. */
final class Json {
    private Json() {}

    static JsonElement required(JsonObject object, String field) {
        JsonElement value = object.get(field);
        if (value == null || value.isJsonNull()) {
            throw new JsonParseException("it has no \"" + field + "\"");
        }
        return value;
    }

    static <T> T optional(JsonObject object, String field, Function<JsonElement, T> reader, T absent) {
        JsonElement value = object.get(field);
        return value == null || value.isJsonNull() ? absent : reader.apply(value);
    }

    static String text(JsonObject object, String field) {
        return optional(object, field, JsonElement::getAsString, null);
    }

    static long unsigned(JsonElement value) {
        return Long.parseUnsignedLong(value.getAsString());
    }

    static Instant instant(JsonElement value) {
        return Instant.parse(value.getAsString());
    }

    static <T extends Enum<T>> T constant(JsonObject object, String field, Class<T> type) {
        return Enum.valueOf(type, required(object, field).getAsString().toUpperCase(Locale.ROOT));
    }

    static String word(Enum<?> constant) {
        return constant.name().toLowerCase(Locale.ROOT);
    }

    static <T> List<T> list(JsonObject object, String field, Function<JsonElement, T> reader) {
        List<T> items = new ArrayList<>();
        required(object, field).getAsJsonArray().forEach(item -> items.add(reader.apply(item)));
        return items;
    }

    static <T> JsonArray array(Collection<T> items, Function<T, JsonElement> writer) {
        JsonArray array = new JsonArray(items.size());
        items.forEach(item -> array.add(writer.apply(item)));
        return array;
    }

    static JsonObject object(Map<String, String> entries) {
        JsonObject object = new JsonObject();
        entries.forEach(object::addProperty);
        return object;
    }
}
