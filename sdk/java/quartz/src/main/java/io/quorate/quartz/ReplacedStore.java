package io.quorate.quartz;

import io.quorate.QuorateClient;
import io.quorate.QuorateException;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import javax.sql.DataSource;
import org.quartz.CronTrigger;
import org.quartz.JobKey;
import org.quartz.Trigger;
import org.quartz.impl.jdbcjobstore.Constants;
import org.quartz.utils.DBConnectionManager;

/**
 * The persistent store that the application's settings name. Quorate fires nothing from it, so the start stops while it
 * has a trigger that would otherwise never fire again.
 */
final class ReplacedStore {
    private static final int MOST_NAMED = 20;
    private static final String REMOVE = "remove the job store from the application's settings";

    private final String className;
    private final String tablePrefix;
    /** The name of one of Quartz's own data sources, or null. */
    private final String quartzSource;
    /** Null without Spring. */
    private DataSource springSource;

    ReplacedStore(String className, String tablePrefix, String quartzSource) {
        this.className = className;
        this.tablePrefix = tablePrefix == null ? Constants.DEFAULT_TABLE_PREFIX : tablePrefix;
        this.quartzSource = quartzSource;
    }

    void useSpringSource(DataSource source) {
        springSource = source;
    }

    /** It throws an {@link IllegalStateException} if they cannot be read. */
    List<StoredTriggers.Row> triggers(String scheduler) {
        if (quartzSource == null && springSource == null) {
            throw new IllegalStateException("Quorate takes the place of " + className + ", and cannot read it, so"
                    + " triggers that are only there would not fire. Define them in code, and " + REMOVE);
        }
        try (Connection connection = connect()) {
            return StoredTriggers.read(connection, tablePrefix, scheduler);
        } catch (SQLException e) {
            throw new IllegalStateException("cannot read " + tablePrefix + "TRIGGERS to see that no trigger is left"
                    + " behind: " + e.getMessage() + ". If all have moved, " + REMOVE, e);
        }
    }

    /** Throws an {@link IllegalStateException} while a clustered Quartz still checks in. No other leaves a trace. */
    void requireStopped(String scheduler) {
        List<String> live;
        try (Connection connection = connect()) {
            live = StoredTriggers.liveInstances(connection, tablePrefix, scheduler);
        } catch (SQLException e) {
            throw new IllegalStateException("cannot read " + tablePrefix + "SCHEDULER_STATE to see that Quartz has"
                    + " stopped: " + e.getMessage() + ". If all triggers have moved, " + REMOVE, e);
        }
        if (!live.isEmpty()) {
            throw new IllegalStateException("Quartz still runs on " + live + ", so each trigger would fire twice. Stop"
                    + " those instances and let their last check-in expire, or start the jobs paused, as with"
                    + " quorate.start-paused=true");
        }
    }

    private Connection connect() throws SQLException {
        return quartzSource == null ? springSource.getConnection()
                : DBConnectionManager.getInstance().getConnection(quartzSource);
    }

    /** Quartz's own store would close the pool that Quartz has made for it. */
    void close() {
        try {
            if (quartzSource != null) {
                DBConnectionManager.getInstance().shutdown(quartzSource);
            }
        } catch (SQLException e) {
            QuorateScheduler.LOG.warning("Cannot close the data source " + quartzSource + ": " + e.getMessage());
        }
    }

    /** The declaration of a stored trigger, or null. A trigger that was given no name is known by its job. */
    static Declaration declarationOf(StoredTriggers.Row row, List<Declaration> declarations) {
        boolean unnamed = Declarations.isUnnamed(row.key);
        return declarations.stream().filter(each -> each.triggerKey != null).filter(each -> unnamed
                ? Declarations.isUnnamed(each.triggerKey)
                        && each.job.name().equals(Declarations.name(row.jobKey, row.jobClass))
                : each.triggerKey.equals(row.key)).findAny().orElse(null);
    }

    /** Throws an {@link IllegalStateException} that names the triggers which neither the code nor the cluster has. */
    void requireAllMoved(List<StoredTriggers.Row> rows, List<Declaration> declarations, QuorateJobStore store,
            Supplier<QuorateClient> client) {
        Map<JobKey, Long> counts =
                rows.stream().collect(Collectors.groupingBy(row -> row.jobKey, Collectors.counting()));
        List<String> left = new ArrayList<>();
        for (StoredTriggers.Row row : rows) {
            if (!row.hasTimeLeft || left.size() > MOST_NAMED) {
                continue;
            }
            Declaration declared = declarationOf(row, declarations);
            String place = row.key + " of job " + row.jobKey;
            if (declared == null) {
                String name = importedName(row, counts.get(row.jobKey));
                // A job that the code declares under that name stands for another trigger.
                if (declarations.stream().anyMatch(each -> each.job.name().equals(name)) || !has(client, name)) {
                    left.add(place);
                }
            } else if (hasOtherCron(row, store.retrieveTrigger(declared.triggerKey))
                    && !has(client, declared.job.name())) {
                left.add(place + " (its cron is \"" + row.cron + "\" there, and another in code)");
            }
        }
        if (!left.isEmpty()) {
            throw new IllegalStateException(tablePrefix + "TRIGGERS has triggers that are neither defined in code nor"
                    + " in the Quorate cluster, so they would never fire: "
                    + left.stream().limit(MOST_NAMED).collect(Collectors.joining(", "))
                    + (left.size() > MOST_NAMED ? ", and more" : "") + ". Import them with `quorate import quartz`,"
                    + " or define them in code. To drop them, delete them from the database, or " + REMOVE);
        }
    }

    /** Quartz fired the stored copy, which someone may have rescheduled since the code created it. */
    private static boolean hasOtherCron(StoredTriggers.Row row, Trigger inCode) {
        return row.cron != null && !(inCode instanceof CronTrigger
                && ((CronTrigger) inCode).getCronExpression().equalsIgnoreCase(row.cron));
    }

    /** What {@code quorate import quartz} calls it. */
    private static String importedName(StoredTriggers.Row row, long triggersOfJob) {
        String group = row.jobKey.getGroup().equals(JobKey.DEFAULT_GROUP) ? "" : row.jobKey.getGroup() + ".";
        return (group + row.jobKey.getName() + (triggersOfJob > 1 ? "-" + row.key.getName() : "")).replace('/', '-');
    }

    private boolean has(Supplier<QuorateClient> client, String job) {
        try {
            return client.get().getJob(job).isPresent();
        } catch (QuorateException e) {
            throw new IllegalStateException("cannot ask the cluster whether it has " + job + " of " + tablePrefix
                    + "TRIGGERS: " + e.getMessage() + ". If all triggers have moved, " + REMOVE, e);
        }
    }
}
