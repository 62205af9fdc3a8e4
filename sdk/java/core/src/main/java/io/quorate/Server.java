package io.quorate;

import java.net.URI;
import java.net.URISyntaxException;
import java.util.regex.Pattern;
import org.apache.hc.core5.net.URIAuthority;

/** The address of one node. */
final class Server {
    private static final Pattern LOOPBACK = Pattern.compile("(?i)(localhost|127(\\.\\d+){3}|\\[::1])(:\\d+)?(/.*)?");

    final boolean secure;
    final String authority;
    final String host;
    final int port;
    /** Empty, unless a proxy serves the API under a path. */
    final String prefix;

    /** Without a scheme it is what a node serves by default: HTTP on loopback, and HTTPS elsewhere. */
    Server(String text) {
        String assumed = LOOPBACK.matcher(text).matches() ? "http://" : "https://";
        try {
            URI url = new URI(text.contains("://") ? text : assumed + text);
            secure = "https".equalsIgnoreCase(url.getScheme());
            authority = url.getRawAuthority();
            // Unlike URI, it takes the underscores of container names.
            URIAuthority parts = URIAuthority.create(authority);
            if (parts == null || parts.getUserInfo() != null || parts.getPort() > 0xFFFF
                    || !secure && !"http".equalsIgnoreCase(url.getScheme())) {
                throw new URISyntaxException(text, "not an HTTP address");
            }
            host = parts.getHostName();
            port = parts.getPort() >= 0 ? parts.getPort() : secure ? 443 : 80;
            prefix = url.getRawPath().replaceAll("/+$", "");
        } catch (URISyntaxException | IllegalArgumentException e) {
            throw new IllegalArgumentException(
                    "the server \"" + text + "\" is not a URL such as https://db1.example.com:7701", e);
        }
    }

    @Override
    public String toString() {
        return (secure ? "https://" : "http://") + authority + prefix;
    }
}
