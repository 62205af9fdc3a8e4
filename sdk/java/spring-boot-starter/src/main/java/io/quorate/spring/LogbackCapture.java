package io.quorate.spring;

import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.PatternLayout;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.UnsynchronizedAppenderBase;
import org.slf4j.LoggerFactory;

/** Hands Logback's lines to {@link AttemptLogs}. */
final class LogbackCapture extends UnsynchronizedAppenderBase<ILoggingEvent> implements AttemptLogs.Capture {
    private final AttemptLogs logs;
    private final LoggerContext loggers = (LoggerContext) LoggerFactory.getILoggerFactory();
    private final Logger root = loggers.getLogger(Logger.ROOT_LOGGER_NAME);
    private final PatternLayout layout = new PatternLayout();

    private LogbackCapture(AttemptLogs logs) {
        this.logs = logs;
        setName("quorate");
        setContext(loggers);
        layout.setContext(loggers);
        layout.setPattern(AttemptLogs.PATTERN);
        layout.start();
    }

    /** Its type is the interface, so that the caller loads without Logback. */
    static AttemptLogs.Capture of(AttemptLogs logs) {
        return new LogbackCapture(logs);
    }

    @Override
    public synchronized void attach() {
        if (!root.isAttached(this)) {
            start();
            // The lines of a logger that is not additive never reach the root.
            loggers.getLoggerList().stream().filter(logger -> logger == root || !logger.isAdditive())
                    .forEach(logger -> logger.addAppender(this));
        }
    }

    @Override
    public synchronized void detach() {
        loggers.getLoggerList().forEach(logger -> logger.detachAppender(this));
    }

    @Override
    protected void append(ILoggingEvent event) {
        logs.copy(event.getLoggerName(), event.getMDCPropertyMap()::get, () -> layout.doLayout(event));
    }
}
