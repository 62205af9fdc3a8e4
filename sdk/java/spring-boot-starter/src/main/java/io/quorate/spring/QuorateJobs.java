package io.quorate.spring;

import io.quorate.AttemptListener;
import io.quorate.QuorateWorker;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.SmartLifecycle;

/**
 * The worker that serves the context's {@link QuorateJob} methods. It starts once every bean is made, without waiting
 * for the cluster, and drains before any is destroyed, so an attempt never meets a closed data source.
 */
public final class QuorateJobs implements SmartLifecycle {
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

    @Override
    public void start() {
        Settings settings = new Settings(context);
        List<JobMethod> methods =
                settings.isEnabled() ? JobMethod.findAll(context.getBeanFactory()) : Collections.emptyList();
        if (!methods.isEmpty()) {
            // The context decides when to close, so that the order holds.
            QuorateWorker.Builder builder = settings.worker().closeOnExit(false);
            methods.forEach(method -> method.addTo(builder, context.getEnvironment()::resolveRequiredPlaceholders));
            context.getBeanProvider(AttemptListener.class).orderedStream().forEach(builder::listener);
            worker = builder.start();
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
}
