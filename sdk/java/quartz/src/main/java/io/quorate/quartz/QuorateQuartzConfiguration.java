package io.quorate.quartz;

import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.PriorityOrdered;
import org.springframework.scheduling.quartz.SchedulerFactoryBean;

/**
 * Hands every {@code SchedulerFactoryBean} over to Quorate, be it Spring Boot's or the application's own. Spring Boot
 * finds this class by itself. In plain Spring, import it beside {@code @EnableQuorate}.
 */
@Configuration(proxyBeanMethods = false)
public class QuorateQuartzConfiguration {
    @Bean
    static FactoryReplacer quorateQuartzFactoryReplacer() {
        return new FactoryReplacer();
    }

    @Bean
    QuartzJobSource quorateQuartzJobSource(ApplicationContext context) {
        return new QuartzJobSource(context);
    }

    /** It has priority, so that it also sees a scheduler that another post-processor depends on. */
    static final class FactoryReplacer implements BeanPostProcessor, PriorityOrdered {
        @Override
        public Object postProcessBeforeInitialization(Object bean, String name) {
            if (bean instanceof SchedulerFactoryBean) {
                SchedulerFactoryBean scheduler = (SchedulerFactoryBean) bean;
                scheduler.setSchedulerFactoryClass(SpringScheduler.Factory.class);
                // Its plugins add their jobs before the worker starts, and it stands by only once that has drained.
                scheduler.setPhase(0);
            }
            return bean;
        }

        @Override
        public int getOrder() {
            return LOWEST_PRECEDENCE;
        }
    }
}
