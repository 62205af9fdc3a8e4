package io.quorate.spring;

import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** The starter's beans. It needs nothing of Spring Boot, so one jar serves Boot 2.7, 3 and 4, and plain Spring. */
@Configuration(proxyBeanMethods = false)
public class QuorateConfiguration {
    @Bean
    static OptionalBeans quorateOptionalBeans() {
        return new OptionalBeans();
    }

    @Bean
    QuorateJobs quorateJobs(ConfigurableApplicationContext context) {
        return new QuorateJobs(context);
    }
}
