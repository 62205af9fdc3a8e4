package io.quorate.elasticjob;

import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** Takes the place of ElasticJob's own auto-configuration. */
@Configuration(proxyBeanMethods = false)
public class QuorateElasticJobConfiguration {
    @Bean
    ElasticJobs quorateElasticJobs(ApplicationContext context) {
        return new ElasticJobs(context);
    }
}
