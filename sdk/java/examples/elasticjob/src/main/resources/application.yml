# The cluster and the token come from QUORATE_SERVER and QUORATE_TOKEN.
spring:
  application:
    name: settlement
  main:
    banner-mode: "off"

elasticjob:
  jobs:
    settleCities:
      elasticJobClass: example.SettleJob
      cron: 0/2 * * * * ?
      shardingTotalCount: 3
      shardingItemParameters: 0=Beijing,1=Shanghai,2=Guangzhou
      jobParameter: CNY
      overwrite: true
    shipOrders:
      elasticJobClass: example.ShipJob
      cron: 0/2 * * * * ?
      shardingTotalCount: 1
      overwrite: true
      props:
        streaming.process: true
