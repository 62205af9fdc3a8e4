package io.quorate;

import com.google.gson.JsonElement;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hc.core5.net.PercentCodec;

/** A call of the API, which can be sent more than once. */
final class Request {
    final String method;
    final Map<String, String> headers = new TreeMap<>();
    byte[] body = new byte[0];
    private final StringBuilder path = new StringBuilder("/v1");
    private final Map<String, String> query = new TreeMap<>();

    Request(String method, String... segments) {
        this.method = method;
        for (String segment : segments) {
            // An empty one would name another route.
            if (segment == null || segment.isEmpty()) {
                throw new IllegalArgumentException("a name, key or id cannot be null or empty");
            }
            path.append('/').append(encode(segment));
        }
    }

    /** A null value is left out. */
    Request query(String name, String value) {
        if (value != null) {
            query.put(name, value);
        }
        return this;
    }

    Request header(String name, String value) {
        headers.put(name, value);
        return this;
    }

    Request body(JsonElement json) {
        body = json.toString().getBytes(StandardCharsets.UTF_8);
        return this;
    }

    String target() {
        Stream<String> pairs = query.entrySet().stream().map(pair -> pair.getKey() + "=" + encode(pair.getValue()));
        return path + (query.isEmpty() ? "" : pairs.collect(Collectors.joining("&", "?", "")));
    }

    static String encode(String text) {
        return PercentCodec.encode(text, StandardCharsets.UTF_8);
    }
}
