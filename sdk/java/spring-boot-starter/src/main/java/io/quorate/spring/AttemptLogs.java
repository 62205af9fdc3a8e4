package io.quorate.spring;

import io.quorate.AttemptListener;
import io.quorate.JobContext;
import io.quorate.Outcome;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.slf4j.LoggerFactory;
import org.slf4j.MDC;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.util.ClassUtils;

/**
 * Puts the run in SLF4J's MDC, and copies the lines that carry it to the attempt's output. It goes by the MDC and not
 * by the thread, so it also works with asynchronous loggers, and with executors that pass the MDC on.
 *
 * <p>A line is copied as the application's own appender writes it, so that what is masked there is masked here too.
 */
final class AttemptLogs implements AttemptListener, Ordered, AutoCloseable {
    static final String RUN = "quorate.run";
    private static final String JOB = "quorate.job";
    private static final String SHARD = "quorate.shard";
    private static final String ATTEMPT = "quorate.attempt";

    /** An appender of one logging library. */
    interface Capture {
        /** Called before each attempt, since the library drops its appenders whenever it is configured again. */
        void attach();

        void detach();
    }

    private final Map<String, JobContext> running = new ConcurrentHashMap<>();
    /** Null if lines are not copied. */
    private final Capture capture;

    AttemptLogs(ConfigurableApplicationContext context) {
        boolean copyLines = new Settings(context).sendsLogs();
        String library = copyLines ? LoggerFactory.getILoggerFactory().getClass().getName() : "";
        if (library.startsWith("ch.qos.logback.")) {
            capture = LogbackCapture.of(this);
        } else if (library.startsWith("org.apache.logging.slf4j.")
                && ClassUtils.isPresent("org.apache.logging.log4j.core.Appender", getClass().getClassLoader())) {
            capture = Log4jCapture.of(this);
        } else {
            capture = null;
        }
    }

    /** Before the application's listeners, so that what they log at the start has the run too. */
    @Override
    public int getOrder() {
        return HIGHEST_PRECEDENCE;
    }

    @Override
    public void onStart(JobContext context) {
        MDC.put(JOB, context.job());
        MDC.put(RUN, context.run());
        MDC.put(SHARD, Integer.toString(context.shard()));
        MDC.put(ATTEMPT, Integer.toString(context.attempt()));
        if (capture != null) {
            capture.attach();
            running.put(key(context), context);
        }
    }

    @Override
    public void onComplete(JobContext context, Outcome outcome) {
        running.remove(key(context));
        // The thread goes on to other jobs, which must not inherit what this handler put there either.
        MDC.clear();
    }

    @Override
    public void close() {
        if (capture != null) {
            capture.detach();
        }
    }

    /**
     * Takes a line from an appender. It formats only those of a running attempt. One that no appender of the
     * application writes as text is empty.
     */
    void copy(String logger, UnaryOperator<String> mdc, Supplier<Optional<String>> line) {
        String run = mdc.apply(RUN);
        // The SDK writes a handler's failure to the output itself.
        if (run == null || "io.quorate".equals(logger)) {
            return;
        }
        JobContext context = running.get(key(run, mdc.apply(SHARD), mdc.apply(ATTEMPT)));
        if (context != null) {
            String end = System.lineSeparator();
            line.get().ifPresent(
                    text -> context.log(text.endsWith(end) ? text.substring(0, text.length() - end.length()) : text));
        }
    }

    private static String key(JobContext context) {
        return key(context.run(), context.shard(), context.attempt());
    }

    private static String key(String run, Object shard, Object attempt) {
        return run + "/" + shard + "/" + attempt;
    }
}
