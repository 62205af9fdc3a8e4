package io.quorate.spring;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import io.quorate.AttemptListener;
import io.quorate.JobContext;
import io.quorate.Outcome;
import java.time.Duration;
import java.time.Instant;
import org.springframework.beans.factory.BeanFactory;

/** Times attempts in the application's Micrometer registry, if it has one. */
final class AttemptTimers implements AttemptListener {
    private final MeterRegistry registry;

    AttemptTimers(BeanFactory beans) {
        registry = beans.getBeanProvider(MeterRegistry.class).getIfUnique();
    }

    @Override
    public void onStart(JobContext context) {
        // A retry is late on purpose, and a run by hand may name any due time.
        if (registry != null && context.attempt() == 1 && !context.isManual()) {
            Duration late = Duration.between(context.dueTime(), Instant.now());
            timer("quorate.lateness", "From a due time to the start of its first attempt", context)
                    .register(registry).record(late.isNegative() ? Duration.ZERO : late);
        }
    }

    @Override
    public void onComplete(JobContext context, Outcome outcome) {
        if (registry != null) {
            timer("quorate.attempts", "How long attempts ran", context).tag("outcome", outcome.toString())
                    .register(registry).record(outcome.elapsed());
        }
    }

    /** The tag is not "job", since Prometheus gives that label to every series that it scrapes. */
    private static Timer.Builder timer(String name, String description, JobContext context) {
        return Timer.builder(name).description(description).tag("name", context.job());
    }
}
