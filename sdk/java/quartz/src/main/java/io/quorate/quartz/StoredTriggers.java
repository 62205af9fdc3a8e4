package io.quorate.quartz;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import org.quartz.JobKey;
import org.quartz.TriggerKey;

/**
 * Reads the triggers and instances in a JDBC store's tables. Quartz's own store would take locks, recover jobs and
 * handle misfires, all of which write.
 */
final class StoredTriggers {
    private static final String QUERY = "SELECT T.TRIGGER_NAME, T.TRIGGER_GROUP, T.JOB_NAME, T.JOB_GROUP,"
            + " J.JOB_CLASS_NAME, T.TRIGGER_STATE, T.NEXT_FIRE_TIME, C.CRON_EXPRESSION FROM %1$sTRIGGERS T"
            + " JOIN %1$sJOB_DETAILS J ON J.SCHED_NAME = T.SCHED_NAME AND J.JOB_NAME = T.JOB_NAME"
            + " AND J.JOB_GROUP = T.JOB_GROUP"
            + " LEFT JOIN %1$sCRON_TRIGGERS C ON C.SCHED_NAME = T.SCHED_NAME AND C.TRIGGER_NAME = T.TRIGGER_NAME"
            + " AND C.TRIGGER_GROUP = T.TRIGGER_GROUP"
            + " WHERE T.SCHED_NAME = ? ORDER BY T.TRIGGER_GROUP, T.TRIGGER_NAME";
    private static final String CHECK_INS =
            "SELECT INSTANCE_NAME, LAST_CHECKIN_TIME, CHECKIN_INTERVAL FROM %sSCHEDULER_STATE WHERE SCHED_NAME = ?";
    private static final long CHECK_IN_MARGIN_MILLIS = 7500;

    private StoredTriggers() {}

    /** One trigger, with the job that it fires. */
    static final class Row {
        final TriggerKey key;
        final JobKey jobKey;
        final String jobClass;
        final boolean paused;
        final boolean hasTimeLeft;
        /** Null for another kind of trigger. */
        final String cron;

        private Row(ResultSet row) throws SQLException {
            key = TriggerKey.triggerKey(row.getString(1), row.getString(2));
            jobKey = JobKey.jobKey(row.getString(3), row.getString(4));
            jobClass = row.getString(5);
            String state = row.getString(6);
            paused = state.startsWith("PAUSED");
            hasTimeLeft = row.getLong(7) > 0 && !state.equals("COMPLETE");
            cron = row.getString(8);
        }
    }

    static List<Row> read(Connection connection, String tablePrefix, String scheduler) throws SQLException {
        List<Row> all = new ArrayList<>();
        try (PreparedStatement query = connection.prepareStatement(String.format(QUERY, tablePrefix))) {
            query.setString(1, scheduler);
            try (ResultSet rows = query.executeQuery()) {
                while (rows.next()) {
                    all.add(new Row(rows));
                }
            }
        }
        endTransaction(connection);
        return all;
    }

    /** The instances of a clustered scheduler that Quartz itself would not yet take for failed. */
    static List<String> liveInstances(Connection connection, String tablePrefix, String scheduler)
            throws SQLException {
        List<String> live = new ArrayList<>();
        try (PreparedStatement query = connection.prepareStatement(String.format(CHECK_INS, tablePrefix))) {
            query.setString(1, scheduler);
            try (ResultSet rows = query.executeQuery()) {
                while (rows.next()) {
                    if (rows.getLong(2) + rows.getLong(3) + CHECK_IN_MARGIN_MILLIS > System.currentTimeMillis()) {
                        live.add(rows.getString(1));
                    }
                }
            }
        }
        endTransaction(connection);
        return live;
    }

    /** Some databases refuse to close a connection whose transaction is open. */
    private static void endTransaction(Connection connection) throws SQLException {
        if (!connection.getAutoCommit()) {
            connection.rollback();
        }
    }
}
