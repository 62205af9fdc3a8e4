package io.quorate;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/** Where a cluster is, and how to be let in. It is immutable, and makes no connection itself. */
public final class QuorateCluster {
    final List<Server> servers;
    final String token;
    final String namespace;
    private final SSLContext trust;

    private QuorateCluster(List<Server> servers, String token, String namespace, SSLContext trust) {
        this.servers = servers;
        this.token = token;
        this.namespace = namespace;
        this.trust = trust;
    }

    /** The nodes at these comma-separated URLs. Give them all, so that any may be down. */
    public static QuorateCluster of(String servers, String token) {
        List<Server> parsed = Arrays.stream(Objects.requireNonNull(servers, "servers").split("[,\\s]+"))
                .filter(url -> !url.isEmpty()).map(Server::new).collect(Collectors.toList());
        if (parsed.isEmpty()) {
            throw new IllegalArgumentException("the list of servers is empty");
        }
        String trimmed = Objects.requireNonNull(token, "token").trim();
        if (!trimmed.matches("\\p{Graph}+")) {
            throw new IllegalArgumentException("the token is empty, or has a character that no token has");
        }
        return new QuorateCluster(parsed, trimmed, null, null);
    }

    /** The cluster that QUORATE_SERVER, QUORATE_TOKEN and, if it is set, QUORATE_CA name. */
    public static QuorateCluster fromEnvironment() {
        QuorateCluster cluster = of(variable("QUORATE_SERVER", "give the nodes' URLs, separated by commas"),
                variable("QUORATE_TOKEN", "`quorate token create NAME --role app` makes one"));
        String ca = System.getenv().getOrDefault("QUORATE_CA", "").trim();
        return ca.isEmpty() ? cluster : cluster.withCa(Paths.get(ca));
    }

    /** Confines it to one namespace. The default is the token's own, or else {@code default}. */
    public QuorateCluster withNamespace(String name) {
        return new QuorateCluster(servers, token, Objects.requireNonNull(name, "name"), trust);
    }

    /** Trusts only the certificates in this PEM file, as {@code quorate ca} prints it, and not the JVM's own. */
    public QuorateCluster withCa(Path file) {
        try (InputStream pem = Files.newInputStream(file)) {
            return withCa(pem);
        } catch (IOException | IllegalArgumentException e) {
            throw new IllegalArgumentException("cannot use " + file + " as the cluster's CA: " + e, e);
        }
    }

    /** As {@link #withCa(Path)}, from a stream that the caller closes. */
    public QuorateCluster withCa(InputStream pem) {
        String text = new BufferedReader(new InputStreamReader(pem, StandardCharsets.UTF_8)).lines()
                .collect(Collectors.joining("\n", "", "\n")).replace("\uFEFF", "");
        try {
            KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
            store.load(null, null);
            InputStream clean = new ByteArrayInputStream((text.trim() + "\n").getBytes(StandardCharsets.UTF_8));
            for (Certificate certificate : CertificateFactory.getInstance("X.509").generateCertificates(clean)) {
                store.setCertificateEntry("ca" + store.size(), certificate);
            }
            if (store.size() == 0) {
                throw new GeneralSecurityException("it is empty");
            }
            TrustManagerFactory managers = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
            managers.init(store);
            SSLContext context = SSLContext.getInstance("TLS");
            context.init(null, managers.getTrustManagers(), null);
            return new QuorateCluster(servers, token, namespace, context);
        } catch (GeneralSecurityException | IOException e) {
            throw new IllegalArgumentException("it holds no PEM certificate; `quorate ca` prints one", e);
        }
    }

    SSLSocketFactory tls() {
        return trust == null ? (SSLSocketFactory) SSLSocketFactory.getDefault() : trust.getSocketFactory();
    }

    private static String variable(String name, String advice) {
        String value = System.getenv(name);
        if (value == null || value.trim().isEmpty()) {
            throw new IllegalStateException(name + " is not set; " + advice);
        }
        return value;
    }

    @Override
    public String toString() {
        return servers.toString();
    }
}
