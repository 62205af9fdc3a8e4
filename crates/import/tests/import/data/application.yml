spring:
  application:
    name: billing
settle:
  cron: 0 0 2 * * ?
shared: &shared
  sharding-total-count: 1
  overwrite: true
elasticjob:
  reg-center:
    server-lists: zk.example.invalid:2181
    namespace: finance
  tracing:
    type: RDB
  jobs:
    对账:
      elasticJobClass: com.example.SettleJob
      cron: ${settle.cron}
      timeZone: GMT+08:00
      shardingTotalCount: 3
      shardingItemParameters: 0=Beijing, 2=Guangzhou,
      jobParameter: ${settle.mode:full}
      monitorExecution: true
      failover: true
      misfire: true
      jobErrorHandlerType: EMAIL
      props:
        email:
          password: hunter2
    export:
      <<: *shared
      elastic-job-type: SCRIPT
      cron: 0 0/10 * ? * 2-6
      sharding_total_count: 3
      sharding-item-parameters: 0=it's 北京,1=a"b\c
      job-parameter: $HOME 'x' "y"
      props:
        script.command.line: printf %s
    ping:
      <<: *shared
      elasticJobType: HTTP
      cron: 0/5 * * * * ?
      shardingTotalCount: 2
      shardingItemParameters: 0=北京
      props:
        http.uri: http://app.example.invalid/ping
        http.method: post
        http.data: a=1
    "[report.daily]":
      <<: *shared
      elasticJobClass: com.example.ReportJob
      jobBootstrapBeanName: report
      failover: true
      disabled: true
---
spring.config.activate.on-profile: prod
elasticjob.jobs.对账.cron: 0 0 3 * * ?
