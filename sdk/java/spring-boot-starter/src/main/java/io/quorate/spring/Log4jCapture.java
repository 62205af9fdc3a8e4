package io.quorate.spring;

import java.util.Arrays;
import java.util.Optional;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.logging.log4j.core.Appender;
import org.apache.logging.log4j.core.Filter;
import org.apache.logging.log4j.core.LogEvent;
import org.apache.logging.log4j.core.LoggerContext;
import org.apache.logging.log4j.core.StringLayout;
import org.apache.logging.log4j.core.appender.AbstractAppender;
import org.apache.logging.log4j.core.appender.AsyncAppender;
import org.apache.logging.log4j.core.config.AppenderRef;
import org.apache.logging.log4j.core.config.Configuration;
import org.apache.logging.log4j.core.config.LoggerConfig;
import org.apache.logging.log4j.core.config.Property;
import org.apache.logging.log4j.core.filter.BurstFilter;
import org.apache.logging.log4j.core.filter.CompositeFilter;
import org.apache.logging.log4j.core.filter.Filterable;
import org.apache.logging.log4j.core.filter.ScriptFilter;

/** Hands Log4j 2's lines to {@link AttemptLogs}. */
final class Log4jCapture extends AbstractAppender implements AttemptLogs.Capture {
    private final AttemptLogs logs;
    private final LoggerContext loggers = LoggerContext.getContext(false);

    private Log4jCapture(AttemptLogs logs) {
        // Log4j tells appenders apart by name, and one JVM may have several application contexts.
        super("quorate-" + UUID.randomUUID(), null, null, true, Property.EMPTY_ARRAY);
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
        logs.copy(event.getLoggerName(), key -> event.getContextData().getValue(key), () -> line(event));
    }

    /** As the first appender that takes it writes it, going from its logger up to the root. */
    private Optional<String> line(LogEvent event) {
        LoggerConfig logger = loggers.getConfiguration().getLoggerConfig(event.getLoggerName());
        Optional<String> line = Optional.empty();
        while (logger != null && !line.isPresent()) {
            line = line(logger.getAppenderRefs().stream().filter(ref -> passes(ref, event)).map(AppenderRef::getRef),
                    event);
            logger = logger.isAdditive() ? logger.getParent() : null;
        }
        return line;
    }

    private Optional<String> line(Stream<String> appenders, LogEvent event) {
        return appenders.map(name -> line(loggers.getConfiguration().<Appender>getAppender(name), event))
                .filter(Optional::isPresent).map(Optional::get).findFirst();
    }

    private Optional<String> line(Appender appender, LogEvent event) {
        if (appender == null || appender instanceof Filterable
                && decision(((Filterable) appender).getFilter(), event) == Filter.Result.DENY) {
            return Optional.empty();
        }
        if (appender instanceof AsyncAppender) {
            return line(Arrays.stream(((AsyncAppender) appender).getAppenderRefStrings()), event);
        }
        return appender.getLayout() instanceof StringLayout
                ? Optional.of(((StringLayout) appender.getLayout()).toSerializable(event)) : Optional.empty();
    }

    private static boolean passes(AppenderRef ref, LogEvent event) {
        return (ref.getLevel() == null || event.getLevel().isMoreSpecificThan(ref.getLevel()))
                && decision(ref.getFilter(), event) != Filter.Result.DENY;
    }

    /**
     * Log4j asks each filter too, so asking one that keeps state would change the application's log. The application's
     * own filters may keep state and may hide secrets, so they count as denying.
     */
    private static Filter.Result decision(Filter filter, LogEvent event) {
        if (filter == null) {
            return Filter.Result.NEUTRAL;
        }
        if (filter instanceof CompositeFilter) {
            return Arrays.stream(((CompositeFilter) filter).getFiltersArray()).map(each -> decision(each, event))
                    .filter(result -> result != Filter.Result.NEUTRAL).findFirst().orElse(Filter.Result.NEUTRAL);
        }
        if (filter instanceof BurstFilter) {
            return filter.getOnMatch();
        }
        return filter.getClass().getName().startsWith("org.apache.logging.log4j.") && !(filter instanceof ScriptFilter)
                ? filter.filter(event) : Filter.Result.DENY;
    }

    /** Each line ends at one of these: the root, or a logger that is not additive. */
    private Stream<LoggerConfig> lastLoggers() {
        Configuration configuration = loggers.getConfiguration();
        return Stream.concat(Stream.of(configuration.getRootLogger()),
                configuration.getLoggers().values().stream().filter(logger -> !logger.isAdditive())).distinct();
    }
}
