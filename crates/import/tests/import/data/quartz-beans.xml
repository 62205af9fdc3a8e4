<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE beans PUBLIC "-//SPRING//DTD BEAN//EN" "spring-beans.dtd">
<beans xmlns:p="http://www.springframework.org/schema/p">
  <bean id="template" abstract="true" class="org.springframework.scheduling.quartz.CronTriggerBean"
        p:timeZone="Asia/Tokyo" p:misfireInstructionName="MISFIRE_INSTRUCTION_DO_NOTHING"/>
  <bean p:name="settle" name="settleJob" class="org.springframework.scheduling.quartz.JobDetailFactoryBean"
        p:group="finance" p:jobClass="com.example.SettleJob" p:requestsRecovery="true" p:durability="true">
    <property name="jobDataAsMap">
      <map><entry key="mode" value="${mode:full}"/><entry key="ledger" value-ref="ledger"/></map>
    </property>
  </bean>
  <bean id="weekly" parent="template" p:job-detail-ref="settleJob" p:cron-expression="${settle.cron}"/>
  <bean id="unlisted" parent="template" p:cronExpression="0 0 1 * * ?">
    <property name="jobDetail">
      <bean class="org.springframework.scheduling.quartz.MethodInvokingJobDetailFactoryBean"
            p:staticMethod="com.example.Cache.warm"/>
    </property>
  </bean>
  <bean id="poll" class="org.springframework.scheduling.quartz.MethodInvokingJobDetailFactoryBean">
    <property name="targetObject"><ref local="inbox"/></property>
    <property name="targetMethod"><value> poll </value></property>
    <property name="arguments"><list><value>east</value><value>5</value></list></property>
  </bean>
  <bean class="org.springframework.scheduling.quartz.SchedulerFactoryBean">
    <property name="triggers">
      <list>
        <ref bean="weekly"/>
        <!-- <ref bean="unlisted"/> -->
        <bean class="org.springframework.scheduling.quartz.SimpleTriggerFactoryBean"
              p:jobDetail-ref="poll" p:repeatInterval="5000" p:startDelay="100"/>
      </list>
    </property>
  </bean>
</beans>
