cron: 0 0 2 * * ?
description: ''
disabled: false
failover: true
jobName: 对账
jobParameter: full
maxTimeDiffSeconds: -1
misfire: true
monitorExecution: true
overwrite: false
reconcileIntervalMinutes: 10
shardingItemParameters: 0=Beijing,2=Guangzhou
shardingTotalCount: 3
staticSharding: false
timeZone: GMT+08:00
