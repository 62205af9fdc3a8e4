package io.quorate.spring;

import io.quorate.WorkerStatus;
import java.util.LinkedHashMap;
import java.util.Map;

/** What the health indicator says, in the words of every version of Actuator. */
final class HealthReport {
    final String status;
    final Map<String, Object> details = new LinkedHashMap<>();

    HealthReport(QuorateJobs jobs) {
        WorkerStatus worker = jobs.status().orElse(null);
        if (worker == null) {
            status = "UNKNOWN";
            details.put("worker", "not running");
            return;
        }
        details.put("connected", worker.isConnected());
        details.put("declared", worker.isDeclared());
        if (!worker.waits().isEmpty()) {
            details.put("waiting", worker.waits());
        }
        if (worker.refusals().isEmpty()) {
            // UNKNOWN leaves the application's health as it is, so an outage of the cluster restarts no instance.
            // For a wait, DOWN would also halt the very rollout that ends it.
            status = worker.isConnected() && worker.isDeclared() && worker.waits().isEmpty() ? "UP" : "UNKNOWN";
        } else {
            status = "DOWN";
            details.put("refused", worker.refusals());
        }
    }
}
