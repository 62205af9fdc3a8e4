package io.quorate.spring;

import io.quorate.Job;
import io.quorate.Missed;
import io.quorate.Overlap;
import io.quorate.Placement;
import io.quorate.When;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.UnaryOperator;

/** Turns an annotation into a job. It leaves defaults out, so that versions of the SDK declare the same. */
final class Definition {
    private final QuorateJob given;
    private final UnaryOperator<String> placeholders;
    private final List<String> triggers = new ArrayList<>();
    private Job job;

    Definition(QuorateJob given, UnaryOperator<String> placeholders) {
        this.given = given;
        this.placeholders = placeholders;
    }

    Job job() {
        job = Job.named(resolve(given.name()));
        trigger();
        shards();
        text(given.description(), Job::description);
        text(given.timezone(), Job::timezone);
        text(given.calendar(), Job::calendar);
        text(given.param(), Job::param);
        text(given.pool(), Job::pool);
        duration("jitter", given.jitter(), Job::jitter);
        duration("grace", given.grace(), Job::grace);
        duration("backoff", given.backoff(), Job::backoff);
        duration("timeout", given.timeout(), Job::timeout);
        duration("lease", given.lease(), Job::lease);
        set(given.when(), When.SUCCEEDED, Job::when);
        set(given.placement(), Placement.SPREAD, Job::placement);
        set(given.overlap(), Overlap.QUEUE, Job::overlap);
        set(given.missed(), Missed.LATEST, Job::missed);
        set(given.perWorker(), 0, Job::perWorker);
        set(given.retries(), 0, Job::retries);
        set(given.concurrency(), 0, Job::concurrency);
        set(given.rate(), 0, Job::rate);
        set(given.failover(), false, Job::failover);
        set(given.metrics(), false, Job::metrics);
        set(given.paused(), false, Job::paused);
        for (String label : resolve(given.selector())) {
            String[] pair = label.split("=", 2);
            if (pair.length < 2) {
                throw new IllegalArgumentException("selector: \"" + label + "\" is not key=value");
            }
            job = job.selector(pair[0].trim(), pair[1].trim());
        }
        return job;
    }

    /** Once {@link #job} has been called. */
    boolean hasTrigger() {
        return !triggers.isEmpty();
    }

    private void trigger() {
        String cron = resolve(given.cron());
        String dialect = resolve(given.dialect());
        if (!cron.isEmpty() && !cron.equals("-")) {
            job = dialect.isEmpty() ? job.cron(cron) : job.cron(cron, dialect);
            triggers.add("cron");
        }
        if (duration("every", given.every(), Job::every)) {
            triggers.add("every");
        }
        if (duration("delay", given.delay(), Job::delay)) {
            triggers.add("delay");
        }
        if (given.after().length > 0) {
            job = job.after(resolve(given.after()));
            triggers.add("after");
        }
        if (triggers.size() > 1) {
            throw new IllegalArgumentException("a job has one trigger, and this has " + String.join(" and ", triggers));
        }
    }

    private void shards() {
        int params = given.shardParams().length;
        if (text(given.shardsFrom(), Job::shardsFrom) && (params > 0 || given.shards() != 1)) {
            throw new IllegalArgumentException("shardsFrom takes the place of shards and shardParams");
        }
        if (params == 0) {
            set(given.shards(), 1, (before, count) -> before.shards(count));
        } else if (given.shards() == 1 || given.shards() == params) {
            job = job.shards(resolve(given.shardParams()));
        } else {
            throw new IllegalArgumentException("shards is " + given.shards() + ", but shardParams has " + params);
        }
    }

    private boolean duration(String attribute, String value, BiFunction<Job, Duration, Job> setter) {
        return text(value, (before, text) -> setter.apply(before, Durations.parse(attribute, text)));
    }

    private boolean text(String value, BiFunction<Job, String, Job> setter) {
        return set(resolve(value), "", setter);
    }

    private <T> boolean set(T value, T absent, BiFunction<Job, T, Job> setter) {
        if (value.equals(absent)) {
            return false;
        }
        job = setter.apply(job, value);
        return true;
    }

    private String resolve(String text) {
        return placeholders.apply(text).trim();
    }

    private String[] resolve(String[] texts) {
        return Arrays.stream(texts).map(this::resolve).toArray(String[]::new);
    }
}
