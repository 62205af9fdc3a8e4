package io.quorate.spring;

import io.quorate.QuorateClient;
import java.util.logging.Logger;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationContextAware;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.Environment;
import org.springframework.scheduling.annotation.ScheduledAnnotationBeanPostProcessor;
import org.springframework.util.ClassUtils;

/**
 * Registers the beans that depend on the application's own beans, properties and libraries. It runs once all
 * configuration has been read, so the order of that does not matter. Spring Boot's conditions would need Spring Boot.
 */
final class OptionalBeans implements BeanFactoryPostProcessor, ApplicationContextAware {
    private ConfigurableApplicationContext context;

    @Override
    public void setApplicationContext(ApplicationContext applicationContext) {
        context = (ConfigurableApplicationContext) applicationContext;
    }

    @Override
    public void postProcessBeanFactory(ConfigurableListableBeanFactory beans) {
        addClient();
        if (new Settings(context).takesScheduled()) {
            replaceScheduledProcessor(beans);
        }
        if (isPresent("org.slf4j.MDC")) {
            register("quorateAttemptLogs", autowired(AttemptLogs.class));
        }
        if (isPresent("io.micrometer.core.instrument.MeterRegistry")) {
            register("quorateAttemptTimers", autowired(AttemptTimers.class));
        }
        addHealthIndicator();
    }

    static QuorateClient client(ConfigurableApplicationContext context) {
        return new QuorateClient(new Settings(context).cluster());
    }

    private void addClient() {
        if (namesOf(QuorateClient.class).length > 0) {
            return;
        }
        RootBeanDefinition client = autowired(OptionalBeans.class);
        client.setFactoryMethodName("client");
        // So that an application which does not use it can turn its jobs off and name no cluster.
        client.setLazyInit(true);
        register(context.containsBean("quorateClient") ? QuorateClient.class.getName() : "quorateClient", client);
    }

    private void replaceScheduledProcessor(ConfigurableListableBeanFactory beans) {
        String[] names = namesOf(ScheduledAnnotationBeanPostProcessor.class);
        if (names.length == 0) {
            Logger.getLogger("io.quorate").warning(
                    "quorate.scheduled is true, but without @EnableScheduling no @Scheduled method runs");
            return;
        }
        Class<?> type = beans.getType(names[0], false);
        // It is ours already in an application that was processed ahead of time.
        boolean known = type == ScheduledAnnotationBeanPostProcessor.class || type == ScheduledProcessor.class;
        if (names.length > 1 || !known) {
            throw new IllegalStateException("quorate.scheduled replaces Spring's ScheduledAnnotationBeanPostProcessor,"
                    + " but the application has its own among these beans: " + String.join(", ", names));
        }
        RootBeanDefinition processor = new RootBeanDefinition(ScheduledProcessor.class);
        processor.setRole(BeanDefinition.ROLE_INFRASTRUCTURE);
        // <task:annotation-driven scheduler="..."/> sets a property.
        processor.getPropertyValues().addPropertyValues(beans.getBeanDefinition(names[0]).getPropertyValues());
        registry().removeBeanDefinition(names[0]);
        registry().registerBeanDefinition(names[0], processor);
    }

    private void addHealthIndicator() {
        Environment environment = context.getEnvironment();
        boolean usual = environment.getProperty("management.health.defaults.enabled", Boolean.class, true);
        if (!environment.getProperty("management.health.quorate.enabled", Boolean.class, usual)) {
            return;
        }
        if (isPresent("org.springframework.boot.health.contributor.HealthIndicator")) {
            register("quorateHealthIndicator", autowired(Boot4Health.class));
        } else if (isPresent("org.springframework.boot.actuate.health.HealthIndicator")) {
            register("quorateHealthIndicator", autowired(Boot2Health.class));
        }
    }

    /** A bean of the application's own under that name takes its place. */
    private void register(String name, BeanDefinition bean) {
        if (!context.containsLocalBean(name)) {
            registry().registerBeanDefinition(name, bean);
        }
    }

    /** It has no instance supplier, since Spring's ahead-of-time processing refuses those. */
    private static RootBeanDefinition autowired(Class<?> type) {
        RootBeanDefinition bean = new RootBeanDefinition(type);
        bean.setAutowireMode(RootBeanDefinition.AUTOWIRE_CONSTRUCTOR);
        return bean;
    }

    private BeanDefinitionRegistry registry() {
        return (BeanDefinitionRegistry) context.getBeanFactory();
    }

    private String[] namesOf(Class<?> type) {
        return context.getBeanFactory().getBeanNamesForType(type, true, false);
    }

    private static boolean isPresent(String className) {
        return ClassUtils.isPresent(className, OptionalBeans.class.getClassLoader());
    }
}
