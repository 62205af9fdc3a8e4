package io.quorate.quartz;

import java.util.Properties;
import org.quartz.Scheduler;
import org.quartz.SchedulerConfigException;
import org.quartz.SchedulerException;
import org.quartz.core.QuartzScheduler;
import org.quartz.core.QuartzSchedulerResources;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.simpl.RAMJobStore;
import org.quartz.simpl.SimpleThreadPool;

/** Builds a scheduler from the application's Quartz properties, less its job store and threads. */
abstract class BaseSchedulerFactory extends StdSchedulerFactory {
    private static final String MISFIRE_THRESHOLD = PROP_JOB_STORE_PREFIX + ".misfireThreshold";
    private static final String THREAD_COUNT = PROP_THREAD_POOL_PREFIX + ".threadCount";
    private static final String DEFAULT_THREAD_COUNT = "10";
    /** It takes its connections from Spring, whatever data source the properties name. */
    private static final String SPRING_STORE = "org.springframework.scheduling.quartz.LocalDataSourceJobStore";

    private ReplacedStore replacedStore;

    abstract QuorateScheduler newScheduler(QuartzScheduler quartz, QuorateJobStore store);

    /** The other ways to initialize a factory all end here. */
    @Override
    public void initialize(Properties given) throws SchedulerException {
        for (String key : new String[] {PROP_SCHED_WRAP_JOB_IN_USER_TX, PROP_SCHED_RMI_PROXY, PROP_SCHED_JMX_PROXY}) {
            if (Boolean.parseBoolean(given.getProperty(key, "").trim())) {
                throw new SchedulerConfigException(key + " cannot be carried over to Quorate; turn it off");
            }
        }
        if (!given.getProperty(THREAD_COUNT, DEFAULT_THREAD_COUNT).trim().equals(DEFAULT_THREAD_COUNT)) {
            QuorateScheduler.LOG.warning(THREAD_COUNT + " is not carried over; the worker's slots bound its jobs");
        }
        Properties properties = new Properties();
        given.stringPropertyNames().stream().filter(BaseSchedulerFactory::isKept)
                .forEach(key -> properties.setProperty(key, given.getProperty(key)));
        properties.setProperty(PROP_JOB_STORE_CLASS, QuorateJobStore.class.getName());
        replacedStore = replacedStore(given);
        // Jobs run on the worker's threads, but Quartz needs a pool of at least one.
        properties.setProperty(PROP_THREAD_POOL_CLASS, SimpleThreadPool.class.getName());
        properties.setProperty(THREAD_COUNT, "1");
        super.initialize(properties);
    }

    /** Quartz gives back any scheduler of the same name that this JVM has, and that one may fire by itself. */
    @Override
    public Scheduler getScheduler() throws SchedulerException {
        Scheduler scheduler = super.getScheduler();
        if (!(scheduler instanceof QuorateScheduler)) {
            throw new SchedulerException("another factory has made the scheduler " + scheduler.getSchedulerName()
                    + " already; replace every use of StdSchedulerFactory that comes before this one");
        }
        return scheduler;
    }

    @Override
    protected Scheduler instantiate(QuartzSchedulerResources resources, QuartzScheduler quartz) {
        QuorateJobStore store = (QuorateJobStore) resources.getJobStore();
        store.replace(replacedStore);
        return newScheduler(quartz, store);
    }

    /** Null if the application kept its jobs in memory. */
    private static ReplacedStore replacedStore(Properties given) {
        String type = given.getProperty(PROP_JOB_STORE_CLASS, RAMJobStore.class.getName()).trim();
        if (type.equals(RAMJobStore.class.getName())) {
            return null;
        }
        return new ReplacedStore(type, storeProperty(given, PROP_TABLE_PREFIX),
                type.equals(SPRING_STORE) ? null : storeProperty(given, "dataSource"));
    }

    private static String storeProperty(Properties given, String key) {
        String value = given.getProperty(PROP_JOB_STORE_PREFIX + "." + key);
        return value == null ? null : value.trim();
    }

    private static boolean isKept(String key) {
        return key.equals(MISFIRE_THRESHOLD)
                || !key.startsWith(PROP_JOB_STORE_PREFIX) && !key.startsWith(PROP_THREAD_POOL_PREFIX);
    }
}
