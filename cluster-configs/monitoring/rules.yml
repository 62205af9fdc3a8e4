# `job` is Prometheus's label: the scrape job, which is one cluster.
groups:
  - name: quorate-cluster
    rules:
      - alert: QuorateNoQuorum
        # A node that cannot be scraped counts as one without a leader.
        expr: max by (job) (quorate_raft_has_leader or 0 * up{job=~"quorate.*"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node of {{ $labels.job }} reports a leader. Without one, nothing fires."

      - alert: QuorateNodeDown
        expr: up{job=~"quorate.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is down, or refuses the scrape's token."

      - alert: QuorateNodeCutOff
        expr: quorate_raft_has_leader == 0 and on (job) quorate_raft_has_leader == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is up, but does not hear the leader."

      - alert: QuorateNoFailureTolerated
        # A cluster of one never tolerates any.
        expr: max by (job) (quorate_raft_failures_tolerated and quorate_raft_voters > 1) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} stops firing if one more node fails."

      - alert: QuorateDiskAtReserve
        expr: quorate_disk_below_reserve == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is down to its disk reserve, and refuses new jobs and timers."

      - alert: QuorateDiskFilling
        expr: >
          predict_linear(quorate_disk_free_bytes[1h], 4 * 3600) < quorate_disk_reserve_bytes
          and quorate_disk_below_reserve == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "At this rate {{ $labels.instance }} is down to its disk reserve within four hours."

      - alert: QuorateClockOffset
        # At a whole second, the node can no longer lead.
        expr: abs(quorate_clock_offset_seconds) > 0.5
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} from the majority's."

  - name: quorate-runs
    rules:
      - alert: QuorateOverdue
        # A node that is cut off sees everything as overdue, so only the leader is believed.
        expr: max by (job, cause) (quorate_overdue_seconds and on (job, instance) quorate_raft_is_leader == 1) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A {{ $labels.cause }} run was due {{ $value | humanizeDuration }} ago, and has not started."

      - alert: QuorateLate
        expr: histogram_quantile(0.99, sum by (job, cause, le) (rate(quorate_lateness_seconds_bucket[5m]))) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "More than one {{ $labels.cause }} run in a hundred starts over 5s late."

      - alert: QuorateRunsFailed
        expr: sum by (job) (increase(quorate_runs_total{state="failed"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Runs have failed. `quorate runs --state failed --namespace '*'` lists them."

      - alert: QuorateRunsLost
        expr: sum by (job) (increase(quorate_runs_total{state="lost"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Runs were lost with their worker. `quorate runs --state lost --namespace '*'` lists them."

      - alert: QuorateRunsSkipped
        # The other reasons are what someone asked for: an overlap policy, a pause or an edit.
        expr: sum by (job, reason) (increase(quorate_skipped_runs_total{reason=~"missed|no_worker|backlog|expired"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Runs were skipped: {{ $labels.reason }}. `quorate runs --state skipped --namespace '*'` lists them."

      - alert: QuorateAlertsUndelivered
        expr: max by (job) (quorate_failing_destinations and on (job, instance) quorate_raft_is_leader == 1) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Jobs' own alerts are not getting through. The nodes' logs give the cause."
