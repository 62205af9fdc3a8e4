package io.quorate.spring;

import io.quorate.QuorateClient;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;

/** The starter's beans. It uses nothing of Spring Boot, so one jar serves Boot 2.7, Boot 3 and plain Spring. */
@Configuration(proxyBeanMethods = false)
public class QuorateConfiguration {
    @Bean
    QuorateJobs quorateJobs(ConfigurableApplicationContext context) {
        return new QuorateJobs(context);
    }

    /** Lazy, so that an application which does not use it can turn its jobs off and name no cluster. */
    @Bean
    @Lazy
    QuorateClient quorateClient(ConfigurableApplicationContext context) {
        return new QuorateClient(new Settings(context).cluster());
    }
}
