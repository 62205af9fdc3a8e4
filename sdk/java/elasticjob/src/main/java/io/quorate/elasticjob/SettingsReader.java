package io.quorate.elasticjob;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import org.springframework.boot.context.properties.bind.BindException;
import org.springframework.boot.context.properties.bind.BindHandler;
import org.springframework.boot.context.properties.bind.Bindable;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.context.properties.bind.UnboundConfigurationPropertiesException;
import org.springframework.boot.context.properties.bind.handler.NoUnboundElementsBindHandler;
import org.springframework.boot.context.properties.source.ConfigurationProperty;
import org.springframework.boot.context.properties.source.ConfigurationPropertyName;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.boot.env.YamlPropertySourceLoader;
import org.springframework.core.env.Environment;
import org.springframework.core.env.PropertySource;
import org.springframework.core.io.ByteArrayResource;

/** Reads {@code elasticjob.*} with Spring Boot's binder, as ElasticJob did, so every spelling means the same. */
final class SettingsReader {
    private static final String JOBS = "elasticjob.jobs";
    private static final String REGISTRY = "elasticjob.reg-center.";
    private static final Bindable<Map<String, JobSettings>> BY_NAME = Bindable.mapOf(String.class, JobSettings.class);
    /** A setting that only concerns the registry, and values that ask for what happens anyway. */
    private static final List<String> HARMLESS = Arrays.asList("reconcileintervalminutes", "maxtimediffseconds=-1",
            "jobshardingstrategytype=AVG_ALLOCATION", "joberrorhandlertype=LOG");

    private final Binder binder;

    SettingsReader(Environment environment) {
        binder = Binder.get(environment);
    }

    boolean isEnabled() {
        return binder.bind("elasticjob.enabled", Boolean.class).orElse(true);
    }

    boolean hasTracing() {
        return binder.bind("elasticjob.tracing.type", String.class).isBound();
    }

    Optional<ReplacedRegistry> registry() {
        String servers = registrySetting("server-lists");
        return servers.isEmpty() ? Optional.empty()
                : Optional.of(new ReplacedRegistry(servers, registrySetting("namespace"), registrySetting("digest"),
                        binder.bind(REGISTRY + "connection-timeout-milliseconds", Integer.class).orElse(0)));
    }

    private String registrySetting(String key) {
        return binder.bind(REGISTRY + key, String.class).orElse("").trim();
    }

    /** A job's copy in the registry, whose keys are those of the settings. */
    static JobSettings stored(byte[] yaml) throws IOException {
        // Tracing's settings are tagged with classes, which the loader refuses.
        String untagged = new String(yaml, StandardCharsets.UTF_8).replaceAll("!!\\w+(\\.[\\w$]+)+", "");
        List<PropertySource<?>> sources = new YamlPropertySourceLoader().load("ZooKeeper",
                new ByteArrayResource(untagged.getBytes(StandardCharsets.UTF_8)));
        return new Binder(ConfigurationPropertySources.from(sources)).bindOrCreate("", JobSettings.class);
    }

    Map<String, JobSettings> jobs() {
        return binder.bind(JOBS, BY_NAME).orElse(Collections.emptyMap());
    }

    /** The keys of the jobs' settings that {@link JobSettings} has no place for. */
    List<String> notCarriedOver() {
        try {
            binder.bind(JOBS, BY_NAME, new NoUnboundElementsBindHandler(BindHandler.DEFAULT));
            return Collections.emptyList();
        } catch (BindException e) {
            if (!(e.getCause() instanceof UnboundConfigurationPropertiesException)) {
                throw e;
            }
            return ((UnboundConfigurationPropertiesException) e.getCause()).getUnboundProperties().stream()
                    .filter(SettingsReader::matters).map(property -> property.getName().toString())
                    .collect(Collectors.toList());
        }
    }

    private static boolean matters(ConfigurationProperty property) {
        String key = property.getName().getLastElement(ConfigurationPropertyName.Form.UNIFORM);
        String value = property.getValue().toString();
        return !value.isEmpty() && !HARMLESS.contains(key) && !HARMLESS.contains(key + "=" + value);
    }
}
