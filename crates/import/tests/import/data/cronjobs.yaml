apiVersion: v1
kind: ConfigMap
metadata: { name: settings }
data: { kind: CronJob }
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  namespace: shop
spec:
  schedule: "30 6 * * 1"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{ name: report, image: report, args: [--weekly] }]
---
apiVersion: v1
kind: List
items:
  - apiVersion: batch/v1
    kind: CronJob
    metadata: { name: sweep, namespace: default }
    spec:
      schedule: CRON_TZ=Asia/Tokyo @daily
      suspend: true
      successfulJobsHistoryLimit: 0
