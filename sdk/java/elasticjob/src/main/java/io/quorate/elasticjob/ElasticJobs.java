package io.quorate.elasticjob;

import io.quorate.Job;
import io.quorate.JobHandler;
import io.quorate.spring.JobSource;
import io.quorate.spring.QuorateJobs;
import io.quorate.spring.ServedJob;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.logging.Logger;
import org.apache.shardingsphere.elasticjob.api.ElasticJob;
import org.springframework.beans.BeansException;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationListener;
import org.springframework.context.event.ContextClosedEvent;

/** The jobs under {@code elasticjob.jobs}, for the application's worker to declare and serve. */
final class ElasticJobs implements JobSource, ApplicationListener<ContextClosedEvent> {
    private static final Logger LOG = Logger.getLogger("io.quorate");
    /** A class of ElasticJob's own starter, up to 3.0.4 and from 3.0.5. */
    private static final List<String> OLD_STARTERS = Arrays.asList(
            "classpath:org/apache/shardingsphere/elasticjob/lite/spring/boot/job/ElasticJobProperties.class",
            "classpath:org/apache/shardingsphere/elasticjob/spring/boot/job/ElasticJobProperties.class");

    private final ApplicationContext context;
    private volatile boolean closing;

    ElasticJobs(ApplicationContext context) {
        this.context = context;
    }

    @Override
    public String name() {
        return "ElasticJob";
    }

    @Override
    public List<ServedJob> jobs() {
        SettingsReader reader = new SettingsReader(context.getEnvironment());
        List<ServedJob> jobs = new ArrayList<>();
        if (!reader.isEnabled()) {
            return jobs;
        }
        if (OLD_STARTERS.stream().anyMatch(location -> context.getResource(location).exists())) {
            throw new IllegalStateException("ElasticJob's own Spring Boot starter is still a dependency, so every job"
                    + " would run twice; remove it");
        }
        Map<String, JobSettings> all = reader.jobs();
        reader.registry().ifPresent(
                registry -> registry.requireAllMoved(all, context.getBean(QuorateJobs.class).startsPaused()));
        Handlers handlers = new Handlers(context, () -> closing);
        all.forEach((name, settings) -> {
            String place = "elasticjob.jobs." + name + ": ";
            Consumer<String> remarks = remark -> LOG.warning(place + remark);
            // Not declared as paused, which counts only for a new job: one that exists would go on running.
            if (settings.disabled) {
                remarks.accept("it is disabled, so this instance neither declares nor runs it");
                return;
            }
            try {
                Definition definition = new Definition(settings, remarks);
                Job job = definition.job(name);
                JobHandler handler = handlers.handler(name, settings, remarks);
                Class<?> type = settings.elasticJobClass;
                // Script and HTTP jobs have no class of their own.
                jobs.add(handlers.followed(settings, new ServedJob(job, type == null ? ElasticJob.class : type,
                        type == null ? name : type.getName(), definition.data(), Duration.ZERO, handler)));
            } catch (IllegalArgumentException | BeansException e) {
                throw new IllegalStateException(place + e.getMessage(), e);
            }
        });
        remarkOnTheRest(reader, all.values());
        return jobs;
    }

    /** An item that waits for a thread holds a slot, and one that waited for a slot could be skipped as missed. */
    @Override
    public int slots() {
        return new SettingsReader(context.getEnvironment()).jobs().values().stream().filter(each -> !each.disabled)
                .mapToInt(each -> each.shardingTotalCount).sum();
    }

    /** Spring publishes this before it stops the worker. */
    @Override
    public void onApplicationEvent(ContextClosedEvent event) {
        closing |= event.getApplicationContext() == context;
    }

    private void remarkOnTheRest(SettingsReader reader, Collection<JobSettings> all) {
        reader.notCarriedOver().forEach(key -> LOG.warning(key + " is not carried over"));
        if (reader.hasTracing()) {
            LOG.warning("elasticjob.tracing is not carried over; `quorate runs` has the history");
        }
        Set<String> unused = new TreeSet<>(Arrays.asList(context.getBeanNamesForType(ElasticJob.class)));
        all.stream().filter(settings -> settings.elasticJobClass != null).forEach(
                settings -> Arrays.stream(context.getBeanNamesForType(settings.elasticJobClass))
                        .forEach(unused::remove));
        unused.forEach(bean -> LOG.warning("The bean " + bean + " does not run: nothing under elasticjob.jobs names"
                + " its class"));
    }
}
