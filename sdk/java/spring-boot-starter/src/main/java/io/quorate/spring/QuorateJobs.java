package io.quorate.spring;

import io.quorate.AttemptListener;
import io.quorate.QuorateWorker;
import io.quorate.WorkerStatus;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.SmartLifecycle;

/**
 * The worker that serves the context's {@link QuorateJob} methods, and with {@code quorate.scheduled} its
 * {@code @Scheduled} ones. It starts once every bean is made, and drains before any is destroyed, so an attempt never
 * meets a closed data source.
 */
public final class QuorateJobs implements SmartLifecycle {
    /** How long the start waits for a cluster that neither answers nor refuses the connection. */
    private static final Duration LONGEST_WAIT = Duration.ofSeconds(10);

    private final ConfigurableApplicationContext context;
    private volatile boolean running;
    private volatile QuorateWorker worker;

    QuorateJobs(ConfigurableApplicationContext context) {
        this.context = context;
    }

    /** Waits until the jobs are declared, and says whether they are. It is false at once if no worker runs. */
    public boolean awaitReady(Duration timeout) throws InterruptedException {
        QuorateWorker started = worker;
        return started != null && started.awaitReady(timeout);
    }

    /** Whether the worker is connected, and what the cluster refuses. It is absent if no worker runs. */
    public Optional<WorkerStatus> status() {
        return Optional.ofNullable(worker).map(QuorateWorker::status);
    }

    /** Whether {@code quorate.start-paused} is on. */
    public boolean startsPaused() {
        return new Settings(context).startsPaused();
    }

    @Override
    public void start() {
        Settings settings = new Settings(context);
        if (settings.isEnabled()) {
            worker = startWorker(settings);
        }
        if (worker != null) {
            stopIfRefused();
        }
        running = true;
    }

    @Override
    public void stop() {
        QuorateWorker started = worker;
        if (started != null) {
            started.close();
        }
        worker = null;
        running = false;
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    /** Null if there is nothing for a worker to do. */
    private QuorateWorker startWorker(Settings settings) {
        List<JobMethod> methods = JobMethod.findAll(context.getBeanFactory());
        Map<JobSource, List<ServedJob>> others = new LinkedHashMap<>();
        context.getBeanProvider(JobSource.class).orderedStream().forEach(source -> others.put(source, source.jobs()));
        // An instance that runs none of a source's jobs, such as a web front, cannot tell which were removed.
        others.values().removeIf(List::isEmpty);
        // Not through a provider, which would also find the processor of a parent context.
        ScheduledProcessor scheduled =
                context.getBeansOfType(ScheduledProcessor.class).values().stream().findAny().orElse(null);
        if (methods.isEmpty() && others.isEmpty() && scheduled == null) {
            return null;
        }
        // The context decides when to close, so that the order holds.
        QuorateWorker.Builder builder =
                settings.worker(others.keySet().stream().mapToInt(JobSource::slots).sum()).closeOnExit(false);
        methods.forEach(method -> method.addTo(builder, context));
        others.forEach((source, jobs) -> ServedJob.addAll(builder, source.name(), settings.group(), jobs,
                settings.pauseRemovedAfter(), context.getClassLoader()));
        if (scheduled != null) {
            List<ScheduledMethod> taken = scheduled.methods();
            String group = settings.group();
            taken.forEach(method -> method.addTo(builder, group));
            builder.pauseUnserved(ScheduledMethod.mark(group), settings.pauseRemovedAfter(),
                    (old, own) -> ScheduledMethod.mayBeRenamed(old, group, taken, context.getClassLoader()),
                    ScheduledMethod::sameCode);
        }
        context.getBeanProvider(AttemptListener.class).orderedStream().forEach(builder::listener);
        return builder.start();
    }

    private void stopIfRefused() {
        List<String> refusals;
        try {
            refusals = worker.awaitStatus(LONGEST_WAIT).refusals();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return;
        }
        if (!refusals.isEmpty()) {
            // Spring does not stop a bean whose start failed, and the worker would keep the JVM alive.
            stop();
            throw new IllegalStateException("The Quorate cluster refuses " + String.join("; and ", refusals));
        }
    }
}
