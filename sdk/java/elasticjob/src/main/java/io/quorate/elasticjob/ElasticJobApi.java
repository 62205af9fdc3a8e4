package io.quorate.elasticjob;

import io.quorate.JobContext;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.List;
import org.apache.shardingsphere.elasticjob.api.JobConfiguration;
import org.apache.shardingsphere.elasticjob.dataflow.job.DataflowJob;
import org.apache.shardingsphere.elasticjob.simple.job.SimpleJob;
import org.springframework.beans.BeanUtils;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * The calls that take a {@code ShardingContext}. ElasticJob 3.0.5 moved that class to another package and changed
 * nothing else about them, so they are made by reflection, with whichever class {@link SimpleJob} names.
 */
final class ElasticJobApi {
    static final Method EXECUTE = method(SimpleJob.class, "execute");
    private static final Method FETCH_DATA = method(DataflowJob.class, "fetchData");
    private static final Method PROCESS_DATA = method(DataflowJob.class, "processData");
    private static final Constructor<?> SHARDING_CONTEXT = ClassUtils.getConstructorIfAvailable(
            EXECUTE.getParameterTypes()[0], String.class, String.class, int.class, String.class, int.class,
            String.class);

    private ElasticJobApi() {}

    static Object shardingContext(JobContext attempt) {
        return BeanUtils.instantiateClass(SHARDING_CONTEXT, attempt.job(), taskId(attempt), attempt.shards(),
                jobParameter(attempt), attempt.shard(), itemParameter(attempt));
    }

    /** In ElasticJob's form, for code that splits it. The last two parts were the instance's address and process. */
    static String taskId(JobContext attempt) {
        return String.join("@-@", attempt.job(), Integer.toString(attempt.shard()), "READY", "quorate", "0");
    }

    static String jobParameter(JobContext attempt) {
        return attempt.param() == null ? "" : attempt.param();
    }

    /** An item with no parameter is declared with an empty one, which ElasticJob's format cannot spell. */
    static String itemParameter(JobContext attempt) {
        return "".equals(attempt.shardParam()) ? null : attempt.shardParam();
    }

    static void execute(SimpleJob job, Object context) throws Exception {
        call(EXECUTE, job, context);
    }

    static List<?> fetchData(DataflowJob<?> job, Object context) throws Exception {
        return (List<?>) call(FETCH_DATA, job, context);
    }

    static void processData(DataflowJob<?> job, Object context, List<?> data) throws Exception {
        call(PROCESS_DATA, job, context, data);
    }

    /** The executor of scripts uses neither a job object nor the registry, so both are null. */
    static void process(Object executor, JobConfiguration configuration, Object context) throws Exception {
        call(method(executor.getClass(), "process"), executor, null, configuration, null, context);
    }

    private static Method method(Class<?> type, String name) {
        return ClassUtils.getMethod(type, name, (Class<?>[]) null);
    }

    private static Object call(Method method, Object target, Object... arguments) throws Exception {
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException e) {
            ReflectionUtils.rethrowException(e.getCause());
            throw e;
        }
    }
}
