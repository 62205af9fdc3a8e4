package io.quorate.spring;

import java.util.UUID;
import java.util.stream.Stream;
import org.apache.logging.log4j.core.LogEvent;
import org.apache.logging.log4j.core.LoggerContext;
import org.apache.logging.log4j.core.appender.AbstractAppender;
import org.apache.logging.log4j.core.config.Configuration;
import org.apache.logging.log4j.core.config.LoggerConfig;
import org.apache.logging.log4j.core.config.Property;
import org.apache.logging.log4j.core.layout.PatternLayout;

/** Hands Log4j 2's lines to {@link AttemptLogs}. */
final class Log4jCapture extends AbstractAppender implements AttemptLogs.Capture {
    private final AttemptLogs logs;
    private final LoggerContext loggers = LoggerContext.getContext(false);

    private Log4jCapture(AttemptLogs logs) {
        // Log4j tells appenders apart by name, and one JVM may have several application contexts.
        super("quorate-" + UUID.randomUUID(), null, PatternLayout.newBuilder().withPattern(AttemptLogs.PATTERN).build(),
                true, Property.EMPTY_ARRAY);
        this.logs = logs;
    }

    /** Its type is the interface, so that the caller loads without Log4j. */
    static AttemptLogs.Capture of(AttemptLogs logs) {
        return new Log4jCapture(logs);
    }

    @Override
    public synchronized void attach() {
        if (!loggers.getConfiguration().getRootLogger().getAppenders().containsKey(getName())) {
            start();
            lastLoggers().forEach(logger -> logger.addAppender(this, null, null));
        }
    }

    @Override
    public synchronized void detach() {
        lastLoggers().forEach(logger -> logger.removeAppender(getName()));
    }

    @Override
    public void append(LogEvent event) {
        logs.copy(event.getLoggerName(), key -> event.getContextData().getValue(key),
                () -> toSerializable(event).toString());
    }

    /** Each line ends at one of these: the root, or a logger that is not additive. */
    private Stream<LoggerConfig> lastLoggers() {
        Configuration configuration = loggers.getConfiguration();
        return Stream.concat(Stream.of(configuration.getRootLogger()),
                configuration.getLoggers().values().stream().filter(logger -> !logger.isAdditive())).distinct();
    }
}
