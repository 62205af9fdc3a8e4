package io.quorate.elasticjob;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.stream.Collectors;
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

    /** The keys that decide what runs and when, and have other values there. */
    List<String> differences(JobSettings other) {
        Map<String, Object> others = other.effective();
        return effective().entrySet().stream().filter(each -> !each.getValue().equals(others.get(each.getKey())))
                .map(Map.Entry::getKey).collect(Collectors.toList());
    }

    private Map<String, Object> effective() {
        Map<String, Object> all = new TreeMap<>();
        all.put("cron", cron.trim());
        all.put("timeZone", timeZone.trim());
        all.put("shardingTotalCount", shardingTotalCount);
        all.put("shardingItemParameters", shardingItemParameters.trim());
        all.put("jobParameter", jobParameter);
        all.put("monitorExecution", monitorExecution);
        all.put("failover", failover);
        all.put("misfire", misfire);
        all.put("disabled", disabled);
        all.put("jobExecutorServiceHandlerType", jobExecutorServiceHandlerType);
        all.put("jobListenerTypes", jobListenerTypes);
        Map<String, String> texts = new TreeMap<>();
        props.forEach((key, value) -> texts.put(key.toString(), value.toString()));
        all.put("props", texts);
        return all;
    }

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
