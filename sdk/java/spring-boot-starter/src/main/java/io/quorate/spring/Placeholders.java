package io.quorate.spring;

import java.util.Optional;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.Environment;

/**
 * Reads properties from where {@code @Value} does. The files of a {@code <context:property-placeholder>} are known
 * only to the bean factory, and not to the environment.
 */
final class Placeholders {
    private final ConfigurableListableBeanFactory beans;
    private final Environment environment;

    Placeholders(ConfigurableApplicationContext context) {
        beans = context.getBeanFactory();
        environment = context.getEnvironment();
    }

    /** A placeholder with no value and no default is an error. */
    String resolve(String text) {
        String resolved = String.valueOf(beans.resolveEmbeddedValue(text));
        // Without a configurer, the factory asks only the environment, and leaves unknown placeholders in the text.
        return resolved.equals(environment.resolvePlaceholders(text))
                ? environment.resolveRequiredPlaceholders(text) : resolved;
    }

    Optional<String> property(String name) {
        if (environment.containsProperty(name)) {
            return Optional.ofNullable(environment.getProperty(name));
        }
        String placeholder = "${" + name + "}";
        try {
            return Optional.ofNullable(beans.resolveEmbeddedValue(placeholder))
                    .filter(value -> !value.equals(placeholder));
        } catch (IllegalArgumentException e) {
            Logger.getLogger("io.quorate").log(Level.FINEST, name + " is not set", e);
            return Optional.empty();
        }
    }
}
