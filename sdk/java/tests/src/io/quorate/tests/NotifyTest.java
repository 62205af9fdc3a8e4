package io.quorate.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.sun.net.httpserver.HttpServer;
import io.quorate.Job;
import io.quorate.Notify;
import io.quorate.QuorateClient;
import io.quorate.QuorateException;
import io.quorate.QuorateWorker;
import io.quorate.Run;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Reader;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.time.Duration;
import java.util.Arrays;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

/** A job's alerts. */
class NotifyTest extends OneNode {
    private static JsonElement notifyOf(Job job) {
        return JsonParser.parseString(job.toJson()).getAsJsonObject().get("notify");
    }

    private static JsonObject schema(String name) throws IOException {
        try (Reader text = Files.newBufferedReader(Cluster.SDK.resolve("../../docs/openapi.json"))) {
            return JsonParser.parseReader(text).getAsJsonObject().getAsJsonObject("components")
                    .getAsJsonObject("schemas").getAsJsonObject(name);
        }
    }

    private static void assertValues(String name, Enum<?>[] constants) throws IOException {
        assertEquals(
                schema(name).getAsJsonArray("enum").asList().stream().map(JsonElement::getAsString)
                        .collect(Collectors.toSet()),
                Arrays.stream(constants).map(each -> each.name().toLowerCase(Locale.ROOT)).collect(Collectors.toSet()));
    }

    @Test
    void aWebhookIsToldOfADeclaredJobsFailure() throws IOException, InterruptedException {
        BlockingQueue<JsonElement> alerts = new LinkedBlockingQueue<>();
        HttpServer hook = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        hook.createContext("/", call -> {
            alerts.add(JsonParser.parseReader(new InputStreamReader(call.getRequestBody(), StandardCharsets.UTF_8)));
            call.sendResponseHeaders(204, -1);
            call.close();
        });
        hook.start();
        Notify notify = Notify.url("http://127.0.0.1:" + hook.getAddress().getPort() + "/");
        QuorateWorker.Builder builder = QuorateWorker.builder(app, "told").job(Job.named("fails"), context -> {
            throw new IOException("no ledger");
        });
        try (QuorateWorker worker = ready(builder);
                QuorateClient admin = new QuorateClient(cluster.as("admin"), Cluster.PATIENCE)) {
            admin.putJob(admin.getJob("fails").get().notify(notify));
            Run run = client.trigger("fails");
            JsonObject alert = Cluster.next(alerts).getAsJsonObject();
            assertEquals(Arrays.asList("failed", run.id()),
                    Arrays.asList(alert.get("event").getAsString(), alert.get("id").getAsString()), worker.name());
        } finally {
            hook.stop(0);
        }
    }

    @Test
    void theClusterKeepsEveryFieldOfADestination() throws IOException {
        Job job = Job.named("all").handler("nobody", "nothing").notify(
                Notify.secretUrl("robot").format(Notify.Format.DINGTALK).sign("key").on(Notify.Occasion.LATE)
                        .finishWithin(Duration.ofHours(4)).header("X-Team", "billing").secretHeader("X-Key", "k"),
                Notify.secretUrl("other").format(Notify.Format.FEISHU).secretSign("other-key"),
                Notify.secretUrl("smtp").email("cron@example.com", "a@example.com", "b@example.com"));
        Set<String> sent = notifyOf(job).getAsJsonArray().asList().stream()
                .flatMap(each -> each.getAsJsonObject().keySet().stream()).collect(Collectors.toSet());
        assertEquals(schema("Notify").getAsJsonObject("properties").keySet(), sent);
        try (QuorateClient admin = new QuorateClient(cluster.as("admin"), Cluster.PATIENCE)) {
            assertEquals(JsonParser.parseString(("[{'url': {'secret': 'robot'}, 'format': 'dingtalk', 'sign': 'key',"
                    + " 'on': ['late'], 'finish_within': '4h',"
                    + " 'headers': {'X-Team': 'billing', 'X-Key': {'secret': 'k'}}},"
                    + " {'url': {'secret': 'other'}, 'format': 'feishu', 'sign': {'secret': 'other-key'}},"
                    + " {'url': {'secret': 'smtp'}, 'from': 'cron@example.com',"
                    + " 'to': ['a@example.com', 'b@example.com']}]").replace('\'', '"')), notifyOf(admin.putJob(job)));
        }
    }

    @Test
    void onlyAnAdminChangesAlertsAndAnApplicationKeepsThemByLeavingThemOut() {
        Job job = Job.named("kept").handler("nobody", "nothing")
                .notify(Notify.secretUrl("robot").format(Notify.Format.DINGTALK).sign("key"));
        assertEquals("forbidden", assertThrows(QuorateException.class, () -> client.putJob(job)).code());
        try (QuorateClient admin = new QuorateClient(cluster.as("admin"), Cluster.PATIENCE)) {
            JsonElement set = notifyOf(admin.putJob(job));
            Job read = client.getJob("kept").get().retries(2);
            assertEquals("invalid", assertThrows(QuorateException.class, () -> client.putJob(read)).code());
            client.putJob(read.withoutNotify());
            assertEquals(set, notifyOf(admin.getJob("kept").get()));
            assertNull(notifyOf(admin.putJob(job.withoutNotify())));
        }
    }

    @Test
    void theEnumsHaveTheValuesOfTheSchema() throws IOException {
        assertValues("AlertFormat", Notify.Format.values());
        assertValues("Occasion", Notify.Occasion.values());
    }
}
