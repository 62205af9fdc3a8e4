package io.quorate.spring;

import io.quorate.QuorateCluster;
import io.quorate.QuorateWorker;
import java.io.IOException;
import java.io.InputStream;
import java.time.Duration;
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
            "server", "token", "ca", "namespace", "group", "name", "labels", "slots", "drain", "enabled", "logs",
            "scheduled", "every-instance", "pause-removed-after", "start-paused");
    private static final Pattern LABEL = Pattern.compile("quorate\\.labels\\.(.+)|QUORATE_LABELS_(.+)");
    private static final Pattern LIST_ITEM = Pattern.compile("(server|every-instance)\\[\\d+]");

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
            if (!KEYS.contains(key) && !LIST_ITEM.matcher(key).matches()) {
                throw new IllegalStateException(name + " is not a property of Quorate; they are " + KEYS);
            }
        });
    }

    boolean isEnabled() {
        return flag("enabled", true);
    }

    boolean takesScheduled() {
        return flag("scheduled", false);
    }

    boolean startsPaused() {
        return flag("start-paused", false);
    }

    boolean sendsLogs() {
        return flag("logs", true);
    }

    /** The beans, or methods as {@code bean.method}, whose {@code @Scheduled} stays with Spring. */
    List<String> everyInstance() {
        return Arrays.asList(StringUtils.tokenizeToStringArray(list("every-instance").orElse(""), ","));
    }

    Duration pauseRemovedAfter() {
        return duration("pause-removed-after").orElse(Duration.ofMinutes(2));
    }

    String group() {
        return value("group").map(Optional::of).orElseGet(() -> property("spring.application.name")).orElseThrow(
                () -> unset("group", "set it, or spring.application.name, to the application's name"));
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

    /** The extra slots count only if the settings give no number. */
    QuorateWorker.Builder worker(int extraSlots) {
        String group = group();
        QuorateWorker.Builder worker = QuorateWorker.builder(cluster(), group);
        value("name").ifPresent(worker::name);
        worker.slots(convert("slots", Integer.class, "a whole number")
                .orElse(QuorateWorker.Builder.DEFAULT_SLOTS + extraSlots));
        worker.startPaused(startsPaused());
        duration("drain").ifPresent(worker::drain);
        names().map(LABEL::matcher).filter(Matcher::matches).forEach(label -> {
            String key = label.group(1) != null ? label.group(1) : label.group(2).toLowerCase(Locale.ROOT);
            value("labels." + key).ifPresent(text -> worker.label(key, text));
        });
        return worker;
    }

    private String servers() {
        return list("server").orElseThrow(
                () -> unset("server", "give the nodes' URLs, or turn the jobs off with quorate.enabled=false"));
    }

    /** Text with commas or a YAML list, from the first source that has either. */
    private Optional<String> list(String key) {
        for (PropertySource<?> source : sources()) {
            List<String> items = new ArrayList<>();
            while (source.containsProperty(PREFIX + key + "[" + items.size() + "]")) {
                items.add(value(key + "[" + items.size() + "]").orElse(""));
            }
            if (!items.isEmpty()) {
                return Optional.of(String.join(",", items));
            }
            if (source.containsProperty(PREFIX + key)) {
                break;
            }
        }
        return value(key);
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
        return property(PREFIX + key);
    }

    private Optional<String> property(String name) {
        return new Placeholders(context).property(name).map(String::trim).filter(StringUtils::hasText);
    }

    private boolean flag(String key, boolean absent) {
        return convert(key, Boolean.class, "true or false").orElse(absent);
    }

    private Optional<Duration> duration(String key) {
        return value(key).map(text -> Durations.parse(PREFIX + key, text));
    }

    private <T> Optional<T> convert(String key, Class<T> type, String wanted) {
        try {
            return value(key).map(text -> environment.getConversionService().convert(text, type));
        } catch (ConversionException e) {
            throw new IllegalStateException(PREFIX + key + ": \"" + value(key).orElse("") + "\" is not " + wanted, e);
        }
    }

    private static IllegalStateException unset(String key, String advice) {
        return new IllegalStateException(PREFIX + key + " is not set; " + advice);
    }
}
