package io.quorate.spring;

import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;

/** The health indicator of Spring Boot 4, which moved the interface to another package. */
final class Boot4Health implements HealthIndicator {
    private final QuorateJobs jobs;

    Boot4Health(QuorateJobs jobs) {
        this.jobs = jobs;
    }

    @Override
    public Health health() {
        HealthReport report = new HealthReport(jobs);
        return Health.status(report.status).withDetails(report.details).build();
    }
}
