<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:elasticjob="http://shardingsphere.apache.org/schema/elasticjob"
       xmlns:job="http://www.dangdang.com/schema/ddframe/job">
    <elasticjob:zookeeper id="registry" server-lists="zk.example.invalid:2181" namespace="finance"/>
    <elasticjob:job id="对账" job-ref="settleJob" registry-center-ref="registry" cron="0 0 2 * * ?"
        time-zone="GMT+08:00" sharding-total-count="3" sharding-item-parameters="0=Beijing,2=Guangzhou"
        job-parameter="full" failover="true"/>
    <elasticjob:job id="clean" job-type="SCRIPT" cron="0 0 4 * * ?" sharding-total-count="1" misfire="false">
        <props><prop key="script.command.line">/opt/example/clean --all</prop></props>
    </elasticjob:job>
    <job:dataflow id="orders" class="com.example.OrderJob" cron="${orders.cron:0 0 * * * ?}"
        sharding-total-count="2" streaming-process="true">
        <job:listener class="com.example.Listener"/>
    </job:dataflow>
</beans>
