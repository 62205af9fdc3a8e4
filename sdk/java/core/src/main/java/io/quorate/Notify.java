package io.quorate;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.Objects;

/** A destination of a job's alerts. It is immutable: each method gives a changed copy. The cluster checks it. */
public final class Notify {
    /** What kind of message a destination gets. */
    public enum Format { WEBHOOK, EMAIL, SLACK, DINGTALK, WECOM, FEISHU }

    /** What a destination is told of. */
    public enum Occasion { FAILED, LOST, SKIPPED, LATE, RECOVERED, CANCELLED, SUCCEEDED }

    private final JsonObject fields;

    private Notify(JsonObject fields) {
        this.fields = fields;
    }

    /** A webhook, a chat's robot, or with {@link #email} a mail server. */
    public static Notify url(String url) {
        return new Notify(new JsonObject()).with("url", text(url, "url"));
    }

    /** The URL is in this secret, which every node must have. It needs {@link #format} or {@link #email}. */
    public static Notify secretUrl(String secret) {
        return new Notify(new JsonObject()).with("url", secret(secret));
    }

    /** The default is e-mail if there are recipients, a chat's if the URL has its host, and otherwise a webhook's. */
    public Notify format(Format format) {
        return with("format", new JsonPrimitive(Json.word(format)));
    }

    /** The default is {@code FAILED} and {@code LOST}; with {@link #finishWithin}, also the late and the skipped. */
    public Notify on(Occasion... occasions) {
        return with("on", Json.array(Arrays.asList(occasions), occasion -> new JsonPrimitive(Json.word(occasion))));
    }

    /** A run that is unfinished this long after its due time is {@code LATE}. */
    public Notify finishWithin(Duration time) {
        return with("finish_within", Job.duration(time));
    }

    /** The signing key of a webhook, or of a DingTalk or Feishu robot. */
    public Notify sign(String key) {
        return with("sign", text(key, "key"));
    }

    /** The signing key is in this secret. */
    public Notify secretSign(String secret) {
        return with("sign", secret(secret));
    }

    /** Adds a header to each message. E-mail takes none. */
    public Notify header(String name, String value) {
        return withHeader(name, text(value, "value"));
    }

    /** The header's whole value is in this secret. */
    public Notify secretHeader(String name, String secret) {
        return withHeader(name, secret(secret));
    }

    /** The sender and the recipients of e-mail. */
    public Notify email(String from, String... to) {
        return with("from", text(from, "from")).with("to", Json.array(Arrays.asList(to), each -> text(each, "to")));
    }

    JsonObject fields() {
        return fields;
    }

    private static JsonElement text(String value, String name) {
        return new JsonPrimitive(Objects.requireNonNull(value, name));
    }

    private static JsonElement secret(String name) {
        return Json.object(Collections.singletonMap("secret", Objects.requireNonNull(name, "secret")));
    }

    private Notify withHeader(String name, JsonElement value) {
        JsonObject headers = fields.has("headers") ? fields.getAsJsonObject("headers").deepCopy() : new JsonObject();
        headers.add(Objects.requireNonNull(name, "name"), value);
        return with("headers", headers);
    }

    private Notify with(String field, JsonElement value) {
        JsonObject copy = fields.deepCopy();
        copy.add(field, value);
        return new Notify(copy);
    }
}
