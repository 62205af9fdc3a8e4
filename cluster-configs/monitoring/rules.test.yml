# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: an election is no alert, and a lost quorum is
    interval: 1m
    input_series:
      - series: 'quorate_raft_has_leader{job="quorate", instance="n1"}'
        values: 1 0 1 1 0x5
      - series: 'quorate_raft_has_leader{job="quorate", instance="n2"}'
        values: 1 0 1 1 0x5
      - series: 'up{job="quorate", instance="n1"}'
        values: 1x9
      - series: 'up{job="quorate", instance="n2"}'
        values: 1x9
    alert_rule_test:
      - { eval_time: 1m, alertname: QuorateNoQuorum, exp_alerts: [] }
      - { eval_time: 2m, alertname: QuorateNoQuorum, exp_alerts: [] }
      - eval_time: 5m
        alertname: QuorateNoQuorum
        exp_alerts:
          - exp_labels: { job: quorate, severity: critical }
            exp_annotations:
              summary: "No node of quorate reports a leader. Without one, nothing fires."
      - { eval_time: 8m, alertname: QuorateNodeCutOff, exp_alerts: [] }

  - name: no node answers
    interval: 1m
    input_series:
      - series: 'quorate_raft_has_leader{job="quorate", instance="n1"}'
        values: 1 stale
      - series: 'up{job="quorate", instance="n1"}'
        values: 1 0x5
    alert_rule_test:
      - eval_time: 2m
        alertname: QuorateNoQuorum
        exp_alerts:
          - exp_labels: { job: quorate, severity: critical }
            exp_annotations:
              summary: "No node of quorate reports a leader. Without one, nothing fires."
      - { eval_time: 2m, alertname: QuorateNodeDown, exp_alerts: [] }
      - eval_time: 3m
        alertname: QuorateNodeDown
        exp_alerts:
          - exp_labels: { job: quorate, instance: n1, severity: warning }
            exp_annotations:
              summary: "n1 is down, or refuses the scrape's token."

  - name: one node of three is cut off
    interval: 1m
    input_series:
      - series: 'quorate_raft_has_leader{job="quorate", instance="n1"}'
        values: 1x9
      - series: 'quorate_raft_has_leader{job="quorate", instance="n3"}'
        values: 1 0x8
      - series: 'quorate_raft_failures_tolerated{job="quorate", instance="n1"}'
        values: 1 0x8
      - series: 'quorate_raft_failures_tolerated{job="quorate", instance="n3"}'
        values: 1 -1x8
      - series: 'quorate_raft_voters{job="quorate", instance="n1"}'
        values: 3x9
      - series: 'quorate_raft_voters{job="quorate", instance="n3"}'
        values: 3x9
    alert_rule_test:
      - { eval_time: 9m, alertname: QuorateNoQuorum, exp_alerts: [] }
      - eval_time: 3m
        alertname: QuorateNodeCutOff
        exp_alerts:
          - exp_labels: { job: quorate, instance: n3, severity: warning }
            exp_annotations:
              summary: "n3 is up, but does not hear the leader."
      - { eval_time: 5m, alertname: QuorateNoFailureTolerated, exp_alerts: [] }
      - eval_time: 6m
        alertname: QuorateNoFailureTolerated
        exp_alerts:
          - exp_labels: { job: quorate, severity: warning }
            exp_annotations:
              summary: "quorate stops firing if one more node fails."

  - name: a cluster of one
    interval: 1m
    input_series:
      - series: 'quorate_raft_failures_tolerated{job="quorate", instance="n1"}'
        values: 0x9
      - series: 'quorate_raft_voters{job="quorate", instance="n1"}'
        values: 1x9
    alert_rule_test:
      - { eval_time: 9m, alertname: QuorateNoFailureTolerated, exp_alerts: [] }

  - name: one disk fills, one is steady and one is full
    interval: 1m
    input_series:
      - series: 'quorate_disk_free_bytes{job="quorate", instance="n1"}'
        values: 10000-50x60
      - series: 'quorate_disk_free_bytes{job="quorate", instance="n2"}'
        values: 200x60
      - series: 'quorate_disk_free_bytes{job="quorate", instance="n3"}'
        values: 50x60
      - series: 'quorate_disk_reserve_bytes{job="quorate", instance="n1"}'
        values: 100x60
      - series: 'quorate_disk_reserve_bytes{job="quorate", instance="n2"}'
        values: 100x60
      - series: 'quorate_disk_reserve_bytes{job="quorate", instance="n3"}'
        values: 100x60
      - series: 'quorate_disk_below_reserve{job="quorate", instance="n1"}'
        values: 0x60
      - series: 'quorate_disk_below_reserve{job="quorate", instance="n2"}'
        values: 0x60
      - series: 'quorate_disk_below_reserve{job="quorate", instance="n3"}'
        values: 1x60
    alert_rule_test:
      - { eval_time: 20m, alertname: QuorateDiskFilling, exp_alerts: [] }
      - eval_time: 40m
        alertname: QuorateDiskFilling
        exp_alerts:
          - exp_labels: { job: quorate, instance: n1, severity: warning }
            exp_annotations:
              summary: "At this rate n1 is down to its disk reserve within four hours."
      - eval_time: 1m
        alertname: QuorateDiskAtReserve
        exp_alerts:
          - exp_labels: { job: quorate, instance: n3, severity: critical }
            exp_annotations:
              summary: "n3 is down to its disk reserve, and refuses new jobs and timers."

  - name: a clock is behind
    interval: 1m
    input_series:
      - series: 'quorate_clock_offset_seconds{job="quorate", instance="n1"}'
        values: 0.2x5
      - series: 'quorate_clock_offset_seconds{job="quorate", instance="n2"}'
        values: -2x5
    alert_rule_test:
      - { eval_time: 1m, alertname: QuorateClockOffset, exp_alerts: [] }
      - eval_time: 2m
        alertname: QuorateClockOffset
        exp_alerts:
          - exp_labels: { job: quorate, instance: n2, severity: warning }
            exp_annotations:
              summary: "The clock of n2 is 2s from the majority's."

  - name: only the leader's word counts for what is overdue
    interval: 1m
    input_series:
      - series: 'quorate_raft_is_leader{job="quorate", instance="n1"}'
        values: 1x9
      - series: 'quorate_raft_is_leader{job="quorate", instance="n3"}'
        values: 0x9
      - series: 'quorate_overdue_seconds{job="quorate", instance="n1", cause="schedule"}'
        values: 0x9
      - series: 'quorate_overdue_seconds{job="quorate", instance="n3", cause="schedule"}'
        values: 0+60x9
      - series: 'quorate_overdue_seconds{job="quorate", instance="n1", cause="timer"}'
        values: 0+60x9
    alert_rule_test:
      - { eval_time: 3m, alertname: QuorateOverdue, exp_alerts: [] }
      - eval_time: 4m
        alertname: QuorateOverdue
        exp_alerts:
          - exp_labels: { job: quorate, cause: timer, severity: critical }
            exp_annotations:
              summary: "A timer run was due 4m 0s ago, and has not started."

  - name: two scheduled runs in a hundred are late, and one timer in a thousand
    interval: 1m
    input_series:
      - series: 'quorate_lateness_seconds_bucket{job="quorate", instance="n1", cause="schedule", le="5.0"}'
        values: 0+98x20
      - series: 'quorate_lateness_seconds_bucket{job="quorate", instance="n1", cause="schedule", le="10.0"}'
        values: 0+100x20
      - series: 'quorate_lateness_seconds_bucket{job="quorate", instance="n1", cause="schedule", le="+Inf"}'
        values: 0+100x20
      - series: 'quorate_lateness_seconds_bucket{job="quorate", instance="n1", cause="timer", le="5.0"}'
        values: 0+999x20
      - series: 'quorate_lateness_seconds_bucket{job="quorate", instance="n1", cause="timer", le="10.0"}'
        values: 0+1000x20
      - series: 'quorate_lateness_seconds_bucket{job="quorate", instance="n1", cause="timer", le="+Inf"}'
        values: 0+1000x20
    alert_rule_test:
      - { eval_time: 9m, alertname: QuorateLate, exp_alerts: [] }
      - eval_time: 15m
        alertname: QuorateLate
        exp_alerts:
          - exp_labels: { job: quorate, cause: schedule, severity: warning }
            exp_annotations:
              summary: "More than one schedule run in a hundred starts over 5s late."

  - name: a failure and a loss alert for ten minutes, and a restart does not
    interval: 1m
    input_series:
      - series: 'quorate_runs_total{job="quorate", instance="n1", cause="schedule", state="failed"}'
        values: 4 4 0x20
      - series: 'quorate_runs_total{job="quorate", instance="n2", cause="schedule", state="failed"}'
        values: 0x4 1x20
      - series: 'quorate_runs_total{job="quorate", instance="n2", cause="timer", state="lost"}'
        values: 0x7 1x20
    alert_rule_test:
      - { eval_time: 4m, alertname: QuorateRunsFailed, exp_alerts: [] }
      - eval_time: 5m
        alertname: QuorateRunsFailed
        exp_alerts:
          - exp_labels: { job: quorate, severity: warning }
            exp_annotations:
              summary: "Runs have failed. `quorate runs --state failed --namespace '*'` lists them."
      - { eval_time: 7m, alertname: QuorateRunsLost, exp_alerts: [] }
      - eval_time: 8m
        alertname: QuorateRunsLost
        exp_alerts:
          - exp_labels: { job: quorate, severity: warning }
            exp_annotations:
              summary: "Runs were lost with their worker. `quorate runs --state lost --namespace '*'` lists them."
      - { eval_time: 16m, alertname: QuorateRunsFailed, exp_alerts: [] }

  - name: a skip that was asked for is no alert
    interval: 1m
    input_series:
      - series: 'quorate_skipped_runs_total{job="quorate", instance="n1", reason="overlap"}'
        values: 0+5x9
      - series: 'quorate_skipped_runs_total{job="quorate", instance="n1", reason="no_worker"}'
        values: 0x4 3x4
    alert_rule_test:
      - { eval_time: 4m, alertname: QuorateRunsSkipped, exp_alerts: [] }
      - eval_time: 5m
        alertname: QuorateRunsSkipped
        exp_alerts:
          - exp_labels: { job: quorate, reason: no_worker, severity: warning }
            exp_annotations:
              summary: "Runs were skipped: no_worker. `quorate runs --state skipped --namespace '*'` lists them."

  - name: a mail server stays down
    interval: 1m
    input_series:
      - series: 'quorate_failing_destinations{job="quorate", instance="n1"}'
        values: 1x9
      - series: 'quorate_raft_is_leader{job="quorate", instance="n1"}'
        values: 1x9
    alert_rule_test:
      - { eval_time: 4m, alertname: QuorateAlertsUndelivered, exp_alerts: [] }
      - eval_time: 6m
        alertname: QuorateAlertsUndelivered
        exp_alerts:
          - exp_labels: { job: quorate, severity: warning }
            exp_annotations:
              summary: "Jobs' own alerts are not getting through. The nodes' logs give the cause."
