package io.quorate.spring;

import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.convert.ConversionException;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.EnumerablePropertySource;
import org.springframework.core.env.PropertySource;
import org.springframework.util.StringUtils;

/** The {@code quorate.*} properties. */
final class Settings {
    private static final String PREFIX = "quorate.";
    private static final List<String> KEYS = Arrays.asList(
            "server", "token", "ca", "namespace", "group", "name", "labels", "slots", "drain", "enabled");
    private static final Pattern LABEL = Pattern.compile("quorate\\.labels\\.(.+)|QUORATE_LABELS_(.+)");
    private static final Pattern LISTED_SERVER = Pattern.compile("server\\[\\d+]");

    private final ConfigurableApplicationContext context;
    private final ConfigurableEnvironment environment;

    Settings(ConfigurableApplicationContext context) {
        this.context = context;
        this.environment = context.getEnvironment();
        // Only dotted names: the environment's other QUORATE_ variables belong to other programs.
        names().filter(name -> name.startsWith(PREFIX) && !LABEL.matcher(name).matches()).forEach(name -> {
            String key = name.substring(PREFIX.length());
            if (key.equals("labels") && value(key).isPresent()) {
                throw new IllegalStateException("quorate.labels takes one property a label, as quorate.labels.zone=a");
            }
            if (!KEYS.contains(key) && !LISTED_SERVER.matcher(key).matches()) {
                throw new IllegalStateException(name + " is not a property of Quorate; they are " + KEYS);
            }
        });
    }

    boolean isEnabled() {
        return value("enabled").map(text -> convert("enabled", Boolean.class, "true or false")).orElse(true);
    }

    /** A bean of the application's own, or else what the properties say. */
    QuorateCluster cluster() {
        return context.getBeanProvider(QuorateCluster.class).getIfAvailable(() -> {
            QuorateCluster cluster = QuorateCluster.of(servers(), value("token")
                    .orElseThrow(() -> unset("token", "`quorate token create NAME --role app` makes one")));
            QuorateCluster confined = value("namespace").map(cluster::withNamespace).orElse(cluster);
            return value("ca").map(location -> withCa(confined, location)).orElse(confined);
        });
    }

    QuorateWorker.Builder worker() {
        String group = value("group").orElse(environment.getProperty("spring.application.name"));
        if (!StringUtils.hasText(group)) {
            throw unset("group", "set it, or spring.application.name, to the application's name");
        }
        QuorateWorker.Builder worker = QuorateWorker.builder(cluster(), group.trim());
        value("name").ifPresent(worker::name);
        value("slots").ifPresent(text -> worker.slots(convert("slots", Integer.class, "a whole number")));
        value("drain").ifPresent(text -> worker.drain(Durations.parse(PREFIX + "drain", text)));
        names().map(LABEL::matcher).filter(Matcher::matches).forEach(label -> {
            String key = label.group(1) != null ? label.group(1) : label.group(2).toLowerCase(Locale.ROOT);
            value("labels." + key).ifPresent(text -> worker.label(key, text));
        });
        return worker;
    }

    /** Text with commas or a YAML list, from the first source that has either. */
    private String servers() {
        for (PropertySource<?> source : sources()) {
            List<String> urls = new ArrayList<>();
            while (source.containsProperty(PREFIX + "server[" + urls.size() + "]")) {
                urls.add(value("server[" + urls.size() + "]").orElse(""));
            }
            if (!urls.isEmpty()) {
                return String.join(",", urls);
            }
            if (source.containsProperty(PREFIX + "server")) {
                break;
            }
        }
        return value("server").orElseThrow(
                () -> unset("server", "give the nodes' URLs, or turn the jobs off with quorate.enabled=false"));
    }

    private QuorateCluster withCa(QuorateCluster cluster, String location) {
        String url = location.startsWith("classpath:") || location.startsWith("file:") ? location : "file:" + location;
        try (InputStream pem = context.getResource(url).getInputStream()) {
            return cluster.withCa(pem);
        } catch (IOException | IllegalArgumentException e) {
            throw new IllegalStateException("quorate.ca: cannot use " + location + ": " + e.getMessage(), e);
        }
    }

    private List<EnumerablePropertySource<?>> sources() {
        return environment.getPropertySources().stream().filter(EnumerablePropertySource.class::isInstance)
                .map(source -> (EnumerablePropertySource<?>) source).collect(Collectors.toList());
    }

    private Stream<String> names() {
        return sources().stream().flatMap(source -> Arrays.stream(source.getPropertyNames()));
    }

    private Optional<String> value(String key) {
        return Optional.ofNullable(environment.getProperty(PREFIX + key)).map(String::trim)
                .filter(StringUtils::hasText);
    }

    private <T> T convert(String key, Class<T> type, String wanted) {
        try {
            return environment.getProperty(PREFIX + key, type);
        } catch (ConversionException e) {
            throw new IllegalStateException(PREFIX + key + ": \"" + value(key).orElse("") + "\" is not " + wanted, e);
        }
    }

    private static IllegalStateException unset(String key, String advice) {
        return new IllegalStateException(PREFIX + key + " is not set; " + advice);
    }
}
