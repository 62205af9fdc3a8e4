package io.quorate.elasticjob;

import io.quorate.JobContext;
import io.quorate.JobHandler;
import io.quorate.spring.ServedJob;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Semaphore;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.apache.shardingsphere.elasticjob.api.ElasticJob;
import org.apache.shardingsphere.elasticjob.api.JobConfiguration;
import org.apache.shardingsphere.elasticjob.dataflow.job.DataflowJob;
import org.apache.shardingsphere.elasticjob.script.executor.ScriptJobExecutor;
import org.apache.shardingsphere.elasticjob.simple.job.SimpleJob;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;

/** Makes the handler that runs one item of a job as ElasticJob would. */
final class Handlers {
    /** ElasticJob 3.0.5 does not have it. */
    private static final String LISTENER = "org.apache.shardingsphere.elasticjob.infra.listener.ElasticJobListener";

    private final BeanFactory beans;
    private final BooleanSupplier closing;

    Handlers(BeanFactory beans, BooleanSupplier closing) {
        this.beans = beans;
        this.closing = closing;
    }

    JobHandler handler(String name, JobSettings settings, Consumer<String> remarks) {
        if ((settings.elasticJobClass == null) == settings.elasticJobType.isEmpty()) {
            throw new IllegalArgumentException("it needs one of elasticJobClass and elasticJobType");
        }
        JobHandler item = withListeners(settings.elasticJobClass == null ? ofType(name, settings) : ofClass(settings),
                settings, remarks);
        // Not per_worker, under which an item that waits its turn past the job's grace would be skipped.
        Semaphore threads = new Semaphore(threads(settings.jobExecutorServiceHandlerType, remarks), true);
        return attempt -> {
            threads.acquire();
            try {
                item.handle(attempt);
            } finally {
                threads.release();
            }
        };
    }

    /** Has an item wait for a {@code SimpleJob} that is {@code @Async}. */
    ServedJob followed(JobSettings settings, ServedJob job) {
        return settings.elasticJobClass != null && SimpleJob.class.isAssignableFrom(settings.elasticJobClass)
                ? job.calling(beans.getBean(settings.elasticJobClass), ElasticJobApi.EXECUTE) : job;
    }

    private JobHandler ofClass(JobSettings settings) {
        ElasticJob job = beans.getBean(settings.elasticJobClass);
        if (job instanceof SimpleJob) {
            return attempt -> ElasticJobApi.execute((SimpleJob) job, ElasticJobApi.shardingContext(attempt));
        }
        if (job instanceof DataflowJob) {
            boolean streaming = Boolean.parseBoolean(settings.props.getProperty("streaming.process"));
            return attempt -> runDataflow((DataflowJob<?>) job, streaming, attempt);
        }
        throw new IllegalArgumentException(
                settings.elasticJobClass.getName() + " is neither a SimpleJob nor a DataflowJob");
    }

    /** A stream may never run dry, so it also ends between batches once the application is closing. */
    private void runDataflow(DataflowJob<?> job, boolean streaming, JobContext attempt) throws Exception {
        Object context = ElasticJobApi.shardingContext(attempt);
        do {
            List<?> data = ElasticJobApi.fetchData(job, context);
            if (data == null || data.isEmpty()) {
                return;
            }
            ElasticJobApi.processData(job, context, data);
        } while (streaming && !attempt.isStopped() && !closing.getAsBoolean());
    }

    private static JobHandler ofType(String name, JobSettings settings) {
        switch (settings.elasticJobType.toUpperCase(Locale.ROOT)) {
            case "SCRIPT":
                require(settings, "script.command.line");
                return script(name, settings);
            case "HTTP":
                require(settings, "http.uri");
                require(settings, "http.method");
                return new HttpCall(settings.props);
            default:
                throw new IllegalArgumentException(
                        "elasticJobType \"" + settings.elasticJobType + "\" is neither SCRIPT nor HTTP");
        }
    }

    private static JobHandler script(String name, JobSettings settings) {
        Object executor = new ScriptJobExecutor();
        JobConfiguration configuration = JobConfiguration.newBuilder(name, settings.shardingTotalCount).build();
        configuration.getProps().putAll(settings.props);
        return attempt -> ElasticJobApi.process(executor, configuration, ElasticJobApi.shardingContext(attempt));
    }

    private static void require(JobSettings settings, String key) {
        if (!StringUtils.hasText(settings.props.getProperty(key))) {
            throw new IllegalArgumentException("it needs props." + key);
        }
    }

    private static JobHandler withListeners(JobHandler item, JobSettings settings, Consumer<String> remarks) {
        if (settings.jobListenerTypes.isEmpty()) {
            return item;
        }
        if (!ClassUtils.isPresent(LISTENER, SimpleJob.class.getClassLoader())) {
            throw new IllegalArgumentException("jobListenerTypes works with ElasticJob up to 3.0.4; with this"
                    + " version, make each listener an AttemptListener bean");
        }
        remarks.accept("its listeners are called around each item, not once for all the items of an instance");
        return Listeners.around(item, settings.jobListenerTypes);
    }

    /** How many items of one job run at once on an instance. */
    private static int threads(String type, Consumer<String> remarks) {
        if (type.equalsIgnoreCase("SINGLE_THREAD")) {
            return 1;
        }
        int threads = 2 * Runtime.getRuntime().availableProcessors();
        if (!type.isEmpty() && !type.equalsIgnoreCase("CPU")) {
            remarks.accept("the thread pool " + type + " is not carried over; " + threads + " items run at once here");
        }
        return threads;
    }
}
