package io.quorate.quartz;

import io.quorate.Job;
import io.quorate.Overlap;
import io.quorate.Placement;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.quartz.DisallowConcurrentExecution;
import org.quartz.ExecuteInJTATransaction;
import org.quartz.JobDetail;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.Trigger;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.utils.ClassUtils;
import org.quartz.utils.Key;

/** Turns a store's contents into jobs: one for each trigger, and one for each Quartz job that has none. */
final class Declarations {
    /** What Quartz calls a job or a trigger that was given no name. It differs in every process. */
    private static final Pattern RANDOM_NAME = Pattern.compile("\\p{XDigit}{12}-[\\p{XDigit}-]{36}");
    /** Its data holds the method to call, and no state. */
    private static final String SPRING_METHOD_JOB =
            "org.springframework.scheduling.quartz.MethodInvokingJobDetailFactoryBean$StatefulMethodInvokingJob";
    /** The cluster refuses a shorter grace for a job that skips missed times. */
    private static final long LEAST_GRACE_MILLIS = 1000;

    private final QuorateJobStore store;
    private final Instant jvmStart;
    private final Instant now;
    private final Consumer<String> remarks;
    private final Map<String, Declaration> byName = new LinkedHashMap<>();

    Declarations(QuorateJobStore store, Instant jvmStart, Instant now, Consumer<String> remarks) {
        this.store = store;
        this.jvmStart = jvmStart;
        this.now = now;
        this.remarks = remarks;
    }

    /** The method on {@link JobDetail} that says this was renamed after Quartz 2.3. */
    private static boolean runsAlone(JobDetail detail) {
        return ClassUtils.isAnnotationPresent(detail.getJobClass(), DisallowConcurrentExecution.class);
    }

    /** It throws an {@link IllegalStateException} that names what cannot be carried over. */
    List<Declaration> all() throws JobPersistenceException {
        for (JobKey key : new TreeSet<>(store.getJobKeys(GroupMatcher.anyJobGroup()))) {
            JobDetail detail = store.retrieveJob(key);
            String place = "Quartz job " + name(detail) + ": ";
            try {
                add(detail, remark -> remarks.accept(place + remark));
            } catch (IllegalArgumentException e) {
                throw new IllegalStateException(place + e.getMessage(), e);
            }
        }
        return new ArrayList<>(byName.values());
    }

    private void add(JobDetail detail, Consumer<String> jobRemarks) throws JobPersistenceException {
        List<Trigger> triggers = new ArrayList<>(store.getTriggersForJob(detail.getKey()));
        triggers.sort(Comparator.comparing(Trigger::getKey));
        Placement placement = placement(detail, jobRemarks);
        if (ClassUtils.isAnnotationPresent(detail.getJobClass(), ExecuteInJTATransaction.class)) {
            throw new IllegalArgumentException("@ExecuteInJTATransaction cannot be carried over; begin the"
                    + " transaction in the job");
        }
        if (triggers.isEmpty()) {
            put(new Declaration(job(name(detail), detail, null).placement(placement), name(detail),
                    detail.getKey(), null, false, Duration.ZERO));
        }
        for (Trigger trigger : triggers) {
            if (triggers.size() > 1 && isUnnamed(trigger.getKey())) {
                throw new IllegalArgumentException("it has several triggers, so each needs a name; use withIdentity");
            }
            String name = name(detail) + (triggers.size() > 1 ? "-" + trigger.getKey().getName() : "");
            String place = isUnnamed(trigger.getKey()) ? "its trigger: " : "trigger " + trigger.getKey() + ": ";
            Consumer<String> triggerRemarks = remark -> jobRemarks.accept(place + remark);
            try {
                Timing timing = new Timing(trigger, jvmStart, now, triggerRemarks);
                Job job = withOptions(timing.applyTo(job(name, detail, trigger)), trigger, triggerRemarks);
                if (triggers.size() > 1 && job.description() != null) {
                    // Otherwise the jobs of all its triggers could have the same description.
                    job = job.description(job.description() + " (" + trigger.getKey().getName() + ")");
                }
                if (triggers.size() > 1 && runsAlone(detail)) {
                    // A job's overlap policy keeps only one trigger's runs apart.
                    job = job.pool("lock:" + name(detail));
                }
                put(new Declaration(job.placement(placement), name(detail), detail.getKey(), trigger.getKey(),
                        timing.floats(), timing.initialDelay()));
            } catch (IllegalArgumentException e) {
                throw new IllegalArgumentException(place + e.getMessage(), e);
            }
        }
    }

    private Job job(String name, JobDetail detail, Trigger trigger) {
        Job job = Job.named(name.replace('/', '-')).overlap(runsAlone(detail) ? Overlap.QUEUE : Overlap.ALLOW)
                .grace(Duration.ofMillis(Math.max(LEAST_GRACE_MILLIS, store.getMisfireThreshold())))
                .failover(detail.requestsRecovery());
        String description = Stream.of(detail.getDescription(), trigger == null ? null : trigger.getDescription())
                .filter(text -> text != null && !text.isEmpty()).collect(Collectors.joining(": "));
        return description.isEmpty() ? job : job.description(description);
    }

    private Job withOptions(Job job, Trigger trigger, Consumer<String> triggerRemarks) throws JobPersistenceException {
        // Spring's factory beans leave it at 0.
        if (trigger.getPriority() != Trigger.DEFAULT_PRIORITY && trigger.getPriority() != 0) {
            triggerRemarks.accept("its priority is not carried over");
        }
        if (!store.wasPausedBeforeStart(trigger.getKey())) {
            return job;
        }
        triggerRemarks.accept("it is paused, which counts only if the cluster does not have the job yet");
        return job.paused(true);
    }

    /** Firings that share a data map must share a process. */
    private Placement placement(JobDetail detail, Consumer<String> jobRemarks) {
        if (detail.isPersistJobDataAfterExecution() && !detail.getJobClass().getName().equals(SPRING_METHOD_JOB)) {
            if (store.replacedStore() != null) {
                throw new IllegalArgumentException("@PersistJobDataAfterExecution kept its data in the job store,"
                        + " which is no longer used; keep that state in a store of your own");
            }
            jobRemarks.accept("it runs on the oldest instance, and its data lasts as long as that instance does");
            return Placement.OLDEST;
        }
        return Placement.SPREAD;
    }

    private void put(Declaration declaration) {
        String name = declaration.job.name();
        if (byName.putIfAbsent(name, declaration) != null) {
            throw new IllegalArgumentException("another job is named " + name + " too; rename one with withIdentity");
        }
    }

    private static String name(JobDetail detail) {
        return name(detail.getKey(), detail.getJobClass().getName());
    }

    /** What a Quartz job is called in the cluster, before any trigger's name is added. */
    static String name(JobKey key, String className) {
        String simpleName = className.substring(Math.max(className.lastIndexOf('.'), className.lastIndexOf('$')) + 1);
        String name = isUnnamed(key) ? simpleName : key.getName();
        return (key.getGroup().equals(Key.DEFAULT_GROUP) ? name : key.getGroup() + "." + name).replace('/', '-');
    }

    static boolean isUnnamed(Key<?> key) {
        return RANDOM_NAME.matcher(key.getName()).matches();
    }
}
