package io.quorate.elasticjob;

import com.google.gson.Gson;
import io.quorate.JobContext;
import io.quorate.JobHandler;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Properties;
import org.springframework.util.FileCopyUtils;
import org.springframework.util.StreamUtils;

/** The request of an HTTP job. ElasticJob's own executor takes an answer such as 500 for a success. */
final class HttpCall implements JobHandler {
    private static final Gson GSON = new Gson();

    private final Properties props;

    HttpCall(Properties props) {
        this.props = props;
    }

    @Override
    public void handle(JobContext attempt) throws IOException {
        // Not through URI, which refuses characters that ElasticJob lets pass.
        HttpURLConnection call = (HttpURLConnection) new URL(props.getProperty("http.uri")).openConnection();
        try {
            send(call, attempt);
            if (call.getResponseCode() >= HttpURLConnection.HTTP_BAD_REQUEST) {
                throw new IOException("the HTTP job was answered with the status " + call.getResponseCode());
            }
            StreamUtils.drain(call.getInputStream());
        } finally {
            call.disconnect();
        }
    }

    private void send(HttpURLConnection call, JobContext attempt) throws IOException {
        String method = props.getProperty("http.method");
        String type = props.getProperty("http.content.type", "");
        String data = props.getProperty("http.data", "");
        call.setRequestMethod(method);
        call.setConnectTimeout(Integer.parseInt(props.getProperty("http.connect.timeout.milliseconds", "3000")));
        call.setReadTimeout(Integer.parseInt(props.getProperty("http.read.timeout.milliseconds", "5000")));
        call.setRequestProperty("shardingContext", GSON.toJson(ElasticJobApi.shardingContext(attempt)));
        if (!type.isEmpty()) {
            call.setRequestProperty("Content-Type", type);
        }
        if (!data.isEmpty() && Arrays.asList("POST", "PUT", "DELETE").contains(method)) {
            call.setDoOutput(true);
            FileCopyUtils.copy(data.getBytes(StandardCharsets.UTF_8), call.getOutputStream());
        }
    }
}
