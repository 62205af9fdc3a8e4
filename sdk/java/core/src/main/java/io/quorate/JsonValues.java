package io.quorate;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonNull;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.lang.reflect.Array;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Converts between JSON and Java's plain values. Other objects are refused and not read by reflection, which would
 * ignore the annotations of the application's own mapper, and turn proxies into nonsense.
 */
final class JsonValues {
    /** It stops a value that contains itself, and leaves a reader's limit room for what inputs wrap around it. */
    private static final int DEEPEST = 100;

    private JsonValues() {}

    static String write(Object value) {
        return tree(value, 0).toString();
    }

    static List<Object> readList(JsonArray array) {
        List<Object> items = new ArrayList<>(array.size());
        array.forEach(item -> items.add(read(item)));
        return Collections.unmodifiableList(items);
    }

    private static Object read(JsonElement json) {
        if (json.isJsonNull()) {
            return null;
        }
        if (json.isJsonArray()) {
            return readList(json.getAsJsonArray());
        }
        if (json.isJsonObject()) {
            Map<String, Object> fields = new LinkedHashMap<>();
            json.getAsJsonObject().asMap().forEach((name, field) -> fields.put(name, read(field)));
            return Collections.unmodifiableMap(fields);
        }
        JsonPrimitive plain = json.getAsJsonPrimitive();
        if (plain.isNumber()) {
            return plain.getAsBigDecimal();
        }
        return plain.isBoolean() ? plain.getAsBoolean() : plain.getAsString();
    }

    private static JsonElement tree(Object value, int depth) {
        if (depth > DEEPEST) {
            throw new IllegalArgumentException("the result contains itself, or is more than " + DEEPEST + " deep");
        }
        if (value instanceof Map) {
            JsonObject object = new JsonObject();
            ((Map<?, ?>) value).forEach((key, field) -> object.add(String.valueOf(key), tree(field, depth + 1)));
            return object;
        }
        if (value instanceof Collection) {
            return Json.array((Collection<?>) value, item -> tree(item, depth + 1));
        }
        if (value != null && value.getClass().isArray()) {
            JsonArray array = new JsonArray();
            for (int index = 0; index < Array.getLength(value); index++) {
                array.add(tree(Array.get(value, index), depth + 1));
            }
            return array;
        }
        return value == null ? JsonNull.INSTANCE : primitive(value);
    }

    private static JsonPrimitive primitive(Object value) {
        if (value instanceof CharSequence) {
            return new JsonPrimitive(value.toString());
        }
        if (value instanceof Boolean) {
            return new JsonPrimitive((Boolean) value);
        }
        if (!(value instanceof Number)) {
            throw new IllegalArgumentException("the result has a " + value.getClass().getName()
                    + ", which is not JSON; use maps, collections, strings and numbers, or setResultJson");
        }
        try {
            return new JsonPrimitive(new BigDecimal(value.toString()));
        } catch (NumberFormatException e) {
            throw new IllegalArgumentException("the result has the number " + value + ", which is not JSON", e);
        }
    }
}
