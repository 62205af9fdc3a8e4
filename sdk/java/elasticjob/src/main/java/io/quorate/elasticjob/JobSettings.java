package io.quorate.elasticjob;

import java.util.Collections;
import java.util.List;
import java.util.Properties;
import org.apache.shardingsphere.elasticjob.api.ElasticJob;

/**
 * The settings under {@code elasticjob.jobs.NAME} that are carried over, for Spring Boot to bind. The defaults are
 * those of ElasticJob's starter, where {@code misfire} and {@code monitorExecution} are false unless set.
 */
final class JobSettings {
    Class<? extends ElasticJob> elasticJobClass;
    String elasticJobType = "";
    String cron = "";
    String timeZone = "";
    int shardingTotalCount;
    String shardingItemParameters = "";
    String jobParameter = "";
    String description = "";
    boolean monitorExecution;
    boolean failover;
    boolean misfire;
    boolean disabled;
    boolean overwrite;
    String jobExecutorServiceHandlerType = "";
    List<String> jobListenerTypes = Collections.emptyList();
    Properties props = new Properties();

    public void setElasticJobClass(Class<? extends ElasticJob> value) {
        elasticJobClass = value;
    }

    public void setElasticJobType(String value) {
        elasticJobType = value;
    }

    public void setCron(String value) {
        cron = value;
    }

    public void setTimeZone(String value) {
        timeZone = value;
    }

    public void setShardingTotalCount(int value) {
        shardingTotalCount = value;
    }

    public void setShardingItemParameters(String value) {
        shardingItemParameters = value;
    }

    public void setJobParameter(String value) {
        jobParameter = value;
    }

    public void setDescription(String value) {
        description = value;
    }

    public void setMonitorExecution(boolean value) {
        monitorExecution = value;
    }

    public void setFailover(boolean value) {
        failover = value;
    }

    public void setMisfire(boolean value) {
        misfire = value;
    }

    public void setDisabled(boolean value) {
        disabled = value;
    }

    public void setOverwrite(boolean value) {
        overwrite = value;
    }

    public void setJobExecutorServiceHandlerType(String value) {
        jobExecutorServiceHandlerType = value;
    }

    /** The same setting, as 3.0.5 names it. */
    public void setJobExecutorThreadPoolSizeProviderType(String value) {
        jobExecutorServiceHandlerType = value;
    }

    public void setJobListenerTypes(List<String> value) {
        jobListenerTypes = value;
    }

    public void setProps(Properties value) {
        props = value;
    }
}
