package io.quorate.spring;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.quorate.Job;
import io.quorate.Missed;
import io.quorate.Notify;
import io.quorate.Overlap;
import io.quorate.Placement;
import io.quorate.When;
import java.io.IOException;
import java.io.Reader;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.BiFunction;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/**
 * Holds {@link Job} and {@link QuorateJob} to the job schema in docs/openapi.json. It uses every method and attribute
 * by reflection, and looks at the JSON that comes out.
 */
class JobFieldsTest {
    private static final Job EMPTY = Job.named("job");

    private static JsonObject schemas;
    private static JsonObject properties;

    /** The fields that only {@link Job#fromJson} can set, each with the reason. A table stands for all its fields. */
    private static Map<String, String> notInBuilder() {
        Map<String, String> omitted = new HashMap<>();
        omit(omitted, "the client or the worker has one for all its jobs", "namespace");
        omit(omitted, "only the cluster sets it", "revision", "next_at", "status");
        omit(omitted, "in a declaration, paused already counts only when the job is created", "start_paused");
        omit(omitted, "an import sets it", "xxl", "handler.stopped");
        omit(omitted, "it needs an admin token, which an application seldom has", "command", "env", "dir", "user",
                "stdin", "http.method", "http.headers", "http.body", "http.result", "http.complete", "http.success",
                "http.sign", "http.ca", "http.client_cert", "http.proxy");
        return omitted;
    }

    /** The fields that the annotation lacks, each with the reason. */
    private static Map<String, String> notInAnnotation() {
        Map<String, String> omitted = notInBuilder();
        omit(omitted, "a declaration cannot set it", "notify");
        omit(omitted, "the method is the action", "shell", "http.url");
        omit(omitted, "the worker fills it in when it declares the job", "handler.group", "handler.name");
        omit(omitted, "a fixed date does not belong in code that is deployed repeatedly", "at", "start", "end");
        return omitted;
    }

    private static void omit(Map<String, String> omitted, String reason, String... fields) {
        Arrays.stream(fields).forEach(field -> omitted.put(field, reason));
    }

    @BeforeAll
    static void readSchema() throws IOException {
        String sdk = System.getProperty("sdk.folder");
        try (Reader text = Files.newBufferedReader(Paths.get(sdk, "../../docs/openapi.json"))) {
            JsonObject document = JsonParser.parseReader(text).getAsJsonObject();
            schemas = document.getAsJsonObject("components").getAsJsonObject("schemas");
        }
        properties = schemas.getAsJsonObject("Job").getAsJsonObject("properties");
    }

    @Test
    void theBuilderSetsEveryField() throws ReflectiveOperationException {
        Set<String> set = new TreeSet<>();
        for (Method method : Job.class.getMethods()) {
            if (method.getReturnType() == Job.class && !Modifier.isStatic(method.getModifiers())) {
                Object[] arguments = Arrays.stream(method.getParameterTypes()).map(JobFieldsTest::sample).toArray();
                set.addAll(fieldsOf((Job) method.invoke(EMPTY, arguments)));
            }
        }
        assertCoversSchema("Job", set, notInBuilder());
    }

    @Test
    void theAnnotationSetsEveryField() {
        Set<String> set = new TreeSet<>();
        for (Method attribute : QuorateJob.class.getDeclaredMethods()) {
            Map<String, Object> values = new HashMap<>();
            values.put("name", "job");
            values.put(attribute.getName(), sample(attribute.getReturnType()));
            if (values.containsKey("dialect")) {
                values.put("cron", "@daily");
            }
            set.addAll(fieldsOf(new Definition(annotation(values), UnaryOperator.identity()).job()));
        }
        assertCoversSchema("@QuorateJob", set, notInAnnotation());
    }

    @Test
    void theEnumsHaveTheValuesOfTheSchema() {
        assertValues("placement", Placement.values(), Job::placement);
        assertValues("overlap", Overlap.values(), Job::overlap);
        assertValues("missed", Missed.values(), Job::missed);
        assertValues("when", When.values(), Job::when);
    }

    @Test
    void aTriggerOrAnActionReplacesEveryOtherKind() {
        assertReplacesOthers("Trigger:", "cron", job -> job.cron("@daily"));
        assertReplacesOthers("Action:", "shell", job -> job.shell("true"));
    }

    private static void assertCoversSchema(String subject, Set<String> set, Map<String, String> omitted) {
        Set<String> expected = new TreeSet<>();
        for (String field : properties.keySet()) {
            JsonObject table = referenced(field).getAsJsonObject("properties");
            if (table == null || omitted.containsKey(field)) {
                expected.add(field);
            } else {
                table.keySet().forEach(inner -> expected.add(field + "." + inner));
            }
        }
        for (String field : omitted.keySet()) {
            assertTrue(expected.remove(field), field + " is listed as omitted, but the schema does not have it");
        }
        assertEquals(Collections.emptySet(), minus(expected, set), "fields that " + subject + " cannot set");
        assertEquals(Collections.emptySet(), minus(set, expected), subject + " sets unknown or omitted fields");
    }

    private static <T> void assertValues(String field, T[] constants, BiFunction<Job, T, Job> setter) {
        Set<String> expected = new TreeSet<>();
        referenced(field).getAsJsonArray("enum").forEach(value -> expected.add(value.getAsString()));
        Set<String> sent = new TreeSet<>();
        for (T constant : constants) {
            sent.add(json(setter.apply(EMPTY, constant)).get(field).getAsString());
        }
        assertEquals(expected, sent, field);
    }

    /** The schema marks each kind of trigger and action by the first word of its description. */
    private static void assertReplacesOthers(String mark, String kind, UnaryOperator<Job> setter) {
        JsonObject everyKind = json(EMPTY);
        for (String field : properties.keySet()) {
            JsonElement description = withoutNull(field).get("description");
            if (description != null && description.getAsString().startsWith(mark)) {
                everyKind.addProperty(field, "");
            }
        }
        assertTrue(everyKind.has(kind), "the description of " + kind + " does not start with " + mark);
        Job replaced = setter.apply(Job.fromJson(everyKind.toString()));
        assertEquals(new TreeSet<>(Arrays.asList("name", kind)), json(replaced).keySet(), "after setting " + kind);
    }

    /** A value that is valid for every method or attribute of this type, and is the default of none. */
    private static Object sample(Class<?> type) {
        if (type.isEnum()) {
            Object[] constants = type.getEnumConstants();
            return constants[constants.length - 1];
        }
        Map<Class<?>, Object> samples = new HashMap<>();
        samples.put(String.class, "1s");
        samples.put(String[].class, new String[] {"key=value"});
        samples.put(Notify[].class, new Notify[] {Notify.secretUrl("hook")});
        samples.put(int.class, 2);
        samples.put(boolean.class, true);
        samples.put(Duration.class, Duration.ofSeconds(1));
        samples.put(Instant.class, Instant.EPOCH);
        assertTrue(samples.containsKey(type), "this test needs a sample of " + type);
        return samples.get(type);
    }

    private static QuorateJob annotation(Map<String, Object> values) {
        return (QuorateJob) Proxy.newProxyInstance(QuorateJob.class.getClassLoader(), new Class<?>[] {QuorateJob.class},
                (proxy, attribute, none) -> values.getOrDefault(attribute.getName(), attribute.getDefaultValue()));
    }

    /** The fields that a job sets. Those of a table have dotted names, such as {@code http.url}. */
    private static Set<String> fieldsOf(Job job) {
        Set<String> fields = new TreeSet<>();
        for (Map.Entry<String, JsonElement> field : json(job).entrySet()) {
            String name = field.getKey();
            if (properties.has(name) && referenced(name).has("properties")) {
                field.getValue().getAsJsonObject().keySet().forEach(inner -> fields.add(name + "." + inner));
            } else {
                fields.add(name);
            }
        }
        return fields;
    }

    /** A field's schema. An optional field with a named schema is a choice between a reference and null. */
    private static JsonObject withoutNull(String field) {
        JsonObject schema = properties.getAsJsonObject(field);
        return schema.has("oneOf") ? schema.getAsJsonArray("oneOf").get(0).getAsJsonObject() : schema;
    }

    /** The named schema that a field refers to, or else its own. */
    private static JsonObject referenced(String field) {
        JsonObject schema = withoutNull(field);
        if (!schema.has("$ref")) {
            return schema;
        }
        String path = schema.get("$ref").getAsString();
        return schemas.getAsJsonObject(path.substring(path.lastIndexOf('/') + 1));
    }

    private static JsonObject json(Job job) {
        return JsonParser.parseString(job.toJson()).getAsJsonObject();
    }

    private static Set<String> minus(Set<String> all, Set<String> some) {
        Set<String> rest = new TreeSet<>(all);
        rest.removeAll(some);
        return rest;
    }
}
