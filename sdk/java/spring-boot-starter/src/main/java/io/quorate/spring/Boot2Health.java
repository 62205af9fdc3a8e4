package io.quorate.spring;

import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;

/** The health indicator of Spring Boot 2.7 and 3. */
final class Boot2Health implements HealthIndicator {
    private final QuorateJobs jobs;

    Boot2Health(QuorateJobs jobs) {
        this.jobs = jobs;
    }

    @Override
    public Health health() {
        HealthReport report = new HealthReport(jobs);
        return Health.status(report.status).withDetails(report.details).build();
    }
}
