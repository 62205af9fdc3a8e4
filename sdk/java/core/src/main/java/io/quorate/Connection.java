package io.quorate;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Future;
import java.util.function.Function;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import org.apache.hc.core5.http.ClassicHttpRequest;
import org.apache.hc.core5.http.ClassicHttpResponse;
import org.apache.hc.core5.http.ContentType;
import org.apache.hc.core5.http.HttpException;
import org.apache.hc.core5.http.config.Http1Config;
import org.apache.hc.core5.http.impl.io.DefaultBHttpClientConnection;
import org.apache.hc.core5.http.impl.io.HttpRequestExecutor;
import org.apache.hc.core5.http.io.entity.ByteArrayEntity;
import org.apache.hc.core5.http.io.entity.EntityUtils;
import org.apache.hc.core5.http.message.BasicClassicHttpRequest;
import org.apache.hc.core5.http.protocol.HttpCoreContext;

/**
 * One kept-alive HTTP connection, to whichever node is in use. It never sends a request twice, and it bounds a whole
 * call, connecting and writing included. HttpURLConnection can promise neither.
 */
final class Connection {
    private static final int CONNECT_TIMEOUT = 3000;
    /** A node closes a connection that has been idle for 30 seconds. */
    private static final long LONGEST_IDLE = 20_000;
    private static final int ANSWER_BYTES = 128 << 20;
    private static final HttpRequestExecutor HTTP = new HttpRequestExecutor();

    private final Nodes nodes;
    private volatile Socket socket;
    private volatile boolean aborted;
    private DefaultBHttpClientConnection http;
    private int node;
    private long used;

    Connection(Nodes nodes) {
        this.nodes = nodes;
    }

    /** Gives what {@code reader} makes of a successful answer. After a transient failure the next node is in use. */
    <T> T send(Request request, long timeout, Function<JsonObject, T> reader) {
        aborted = false;
        int target = nodes.current();
        if (socket == null || socket.isClosed() || node != target || Threads.now() - used > LONGEST_IDLE) {
            close();
            socket = new Socket(Proxy.NO_PROXY);
            http = null;
            node = target;
        }
        try {
            return call(nodes.cluster.servers.get(target), request, timeout, reader);
        } catch (QuorateException e) {
            if (e.isTransient()) {
                close();
                if (!aborted) {
                    nodes.failed(target);
                }
            }
            throw e;
        }
    }

    /** Ends the call in flight from another thread, through no fault of its node. */
    void abort() {
        aborted = true;
        close();
    }

    void close() {
        shut(socket);
    }

    private <T> T call(Server server, Request request, long timeout, Function<JsonObject, T> reader) {
        Socket mine = socket;
        long started = Threads.now();
        Future<?> deadline = nodes.after(timeout, () -> shut(mine));
        try {
            if (http == null) {
                http = open(server);
            }
            return exchange(server, request, reader);
        } catch (IOException | HttpException e) {
            String cause = Threads.now() - started >= timeout ? "no answer in " + timeout + " ms" : e.toString();
            throw QuorateException.unanswered(server + ": " + cause, http != null, e);
        } finally {
            deadline.cancel(false);
            used = Threads.now();
        }
    }

    private DefaultBHttpClientConnection open(Server server) throws IOException {
        Socket stream = socket;
        stream.setTcpNoDelay(true);
        stream.connect(new InetSocketAddress(server.host, server.port), CONNECT_TIMEOUT);
        if (server.secure) {
            SSLSocket tls = (SSLSocket) nodes.cluster.tls().createSocket(stream, server.host, server.port, true);
            SSLParameters parameters = tls.getSSLParameters();
            parameters.setEndpointIdentificationAlgorithm("HTTPS");
            tls.setSSLParameters(parameters);
            tls.startHandshake();
            stream = tls;
        }
        DefaultBHttpClientConnection opened = new DefaultBHttpClientConnection(Http1Config.DEFAULT);
        opened.bind(stream);
        return opened;
    }

    private <T> T exchange(Server server, Request request, Function<JsonObject, T> reader)
            throws IOException, HttpException {
        String target = server.prefix + request.query("namespace", nodes.cluster.namespace).target();
        ClassicHttpRequest message = new BasicClassicHttpRequest(request.method, null, null, target);
        message.setHeader("Host", server.authority);
        message.setHeader("Authorization", "Bearer " + nodes.cluster.token);
        message.setHeader("Content-Type", "application/json");
        message.setHeader("Content-Length", request.body.length);
        request.headers.forEach(message::setHeader);
        message.setEntity(new ByteArrayEntity(request.body, ContentType.APPLICATION_JSON));

        HttpCoreContext context = HttpCoreContext.create();
        ClassicHttpResponse response = HTTP.execute(message, http, context);
        int status = response.getCode();
        String body = response.getEntity() == null ? "{}"
                : EntityUtils.toString(response.getEntity(), StandardCharsets.UTF_8, ANSWER_BYTES);
        // A node that refuses a request may not have read its body.
        if (status >= 300 || !HTTP.keepAlive(message, response, http, context)) {
            close();
        }
        QuorateException problem;
        try {
            JsonObject json = JsonParser.parseString(body).getAsJsonObject();
            if (status < 300) {
                return reader.apply(json);
            }
            problem = QuorateException.of(status, json);
        } catch (RuntimeException e) {
            throw new IOException("status " + status + " came with a body that is not Quorate's", e);
        }
        throw problem;
    }

    private static void shut(Socket socket) {
        try {
            if (socket != null) {
                socket.close();
            }
        } catch (IOException e) {
            Log.fine("Cannot close a connection", e);
        }
    }
}
