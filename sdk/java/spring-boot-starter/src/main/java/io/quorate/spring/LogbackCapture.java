package io.quorate.spring;

import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.Appender;
import ch.qos.logback.core.OutputStreamAppender;
import ch.qos.logback.core.UnsynchronizedAppenderBase;
import ch.qos.logback.core.encoder.Encoder;
import ch.qos.logback.core.encoder.LayoutWrappingEncoder;
import ch.qos.logback.core.filter.EvaluatorFilter;
import ch.qos.logback.core.filter.Filter;
import ch.qos.logback.core.spi.AppenderAttachable;
import ch.qos.logback.core.spi.FilterReply;
import java.nio.charset.StandardCharsets;
import java.util.Iterator;
import java.util.Optional;
import org.slf4j.LoggerFactory;

/** Hands Logback's lines to {@link AttemptLogs}. */
final class LogbackCapture extends UnsynchronizedAppenderBase<ILoggingEvent> implements AttemptLogs.Capture {
    private final AttemptLogs logs;
    private final LoggerContext loggers = (LoggerContext) LoggerFactory.getILoggerFactory();
    private final Logger root = loggers.getLogger(Logger.ROOT_LOGGER_NAME);

    private LogbackCapture(AttemptLogs logs) {
        this.logs = logs;
        setName("quorate");
        setContext(loggers);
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
        logs.copy(event.getLoggerName(), event.getMDCPropertyMap()::get, () -> line(event));
    }

    /** As the first appender that takes it writes it, going from its logger up to the root. */
    private Optional<String> line(ILoggingEvent event) {
        String name = event.getLoggerName();
        while (true) {
            Logger logger = name.isEmpty() ? root : loggers.getLogger(name);
            Optional<String> line = line(logger, event);
            if (line.isPresent() || logger == root || !logger.isAdditive()) {
                return line;
            }
            name = name.substring(0, Math.max(0, Math.max(name.lastIndexOf('.'), name.lastIndexOf('$'))));
        }
    }

    /** The appenders are those of a logger, or of an appender that passes lines on, such as an asynchronous one. */
    @SuppressWarnings("unchecked")
    private static Optional<String> line(AppenderAttachable<ILoggingEvent> appenders, ILoggingEvent event) {
        Optional<String> line = Optional.empty();
        for (Iterator<Appender<ILoggingEvent>> all = appenders.iteratorForAppenders();
                !line.isPresent() && all.hasNext();) {
            Appender<ILoggingEvent> appender = all.next();
            if (!appender.isStarted()
                    || !appender.getCopyOfAttachedFiltersList().stream().allMatch(LogbackCapture::isStateless)
                    || appender.getFilterChainDecision(event) == FilterReply.DENY) {
                continue;
            }
            if (appender instanceof OutputStreamAppender) {
                line = Optional.of(text(((OutputStreamAppender<ILoggingEvent>) appender).getEncoder(), event));
            } else if (appender instanceof AppenderAttachable) {
                line = line((AppenderAttachable<ILoggingEvent>) appender, event);
            }
        }
        return line;
    }

    /**
     * Logback asks each filter too, so asking one that keeps state would change the application's log. The
     * application's own filters may keep state and may hide secrets, so their appenders are passed over.
     */
    private static boolean isStateless(Filter<ILoggingEvent> filter) {
        Object decider = filter instanceof EvaluatorFilter ? ((EvaluatorFilter<?>) filter).getEvaluator() : filter;
        return decider != null && decider.getClass().getName().startsWith("ch.qos.logback.");
    }

    private static String text(Encoder<ILoggingEvent> encoder, ILoggingEvent event) {
        return encoder instanceof LayoutWrappingEncoder
                ? ((LayoutWrappingEncoder<ILoggingEvent>) encoder).getLayout().doLayout(event)
                : new String(encoder.encode(event), StandardCharsets.UTF_8);
    }
}
