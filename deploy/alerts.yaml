groups:
  - name: rackwise
    rules:
      - alert: RackwiseAbsent
        expr: absent(rackwise_up)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No rackwise watch is being scraped, so nothing is known of compliance.
      - alert: RackwiseStale
        expr: max by (cluster) (rackwise_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "rackwise cannot look at {{ $labels.cluster }}. Its log says why."
      - alert: RackwisePolicyBroken
        expr: min by (cluster) (rackwise_policy_load_ok) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The policy of {{ $labels.cluster }} does not load, and the last good one is in use."
      - alert: KafkaPlacementViolated
        expr: max by (cluster, rule) (rackwise_violations{severity="error"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Rule {{ $labels.rule }} is broken on {{ $labels.cluster }}. Run rackwise check."
      - alert: KafkaPartitionsUnwritable
        expr: max by (cluster) (rackwise_partitions_offline + rackwise_partitions_short) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Partitions on {{ $labels.cluster }} are offline or short of min ISR. Run rackwise status."
      - alert: KafkaLeadersNotPreferred
        expr: max by (cluster) (rackwise_partitions_electable) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Partitions on {{ $labels.cluster }} could be led by their preferred leaders, and are not. Run rackwise elect."
      - alert: KafkaLogDirNearlyFull
        expr: max by (cluster, broker, path) (rackwise_log_dir_fill_ratio) > 0.9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Log dir {{ $labels.path }} of broker {{ $labels.broker }} on {{ $labels.cluster }} is over 90% full. Run rackwise status --log-dirs."
      - alert: KafkaLogDirFailed
        expr: max by (cluster, broker, path) (rackwise_log_dir_failed) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Log dir {{ $labels.path }} of broker {{ $labels.broker }} on {{ $labels.cluster }} has failed. Run rackwise status --log-dirs."
      - alert: KafkaNodeCannotStop
        expr: min by (cluster) (rackwise_node_ok_to_stop) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.cluster }} could not stop without failing writes. Run rackwise roll --dry-run."
      - alert: RackwiseRepairUnfinished
        expr: sum by (cluster) (increase(rackwise_repairs_total{outcome="unfinished"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A repair on {{ $labels.cluster }} did not finish. The log of rackwise watch says why."
      - alert: KafkaLogDirFillingUp
        expr: >-
          min by (cluster, broker, path) (predict_linear(rackwise_log_dir_free_bytes[1h], 4 * 3600)) < 0
          and max by (cluster, broker, path) (rackwise_log_dir_fill_ratio) > 0.6
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Log dir {{ $labels.path }} of broker {{ $labels.broker }} on {{ $labels.cluster }} will be full within four hours at this rate. Run rackwise status --log-dirs."
      - alert: KafkaLogDirsUneven
        expr: max by (cluster, broker) (rackwise_broker_log_dirs_uneven) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The log dirs of broker {{ $labels.broker }} on {{ $labels.cluster }} are unevenly full. Run rackwise status --log-dirs."
      - alert: KafkaQuorumVoterBehind
        expr: max by (cluster, node) (rackwise_quorum_voter_caught_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Voter {{ $labels.node }} of {{ $labels.cluster }} is down or behind the quorum's leader. Run rackwise status."
      - alert: KafkaQuorumAtRisk
        # A quorum of one or two never has a voter to spare.
        expr: max by (cluster) (rackwise_quorum_spare_voters) < 1 and max by (cluster) (rackwise_quorum_voters) > 2
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The quorum of {{ $labels.cluster }} would not survive the loss of one more voter. Run rackwise status."
      - alert: RackwiseThrottlesLeftBehind
        expr: max by (cluster) (rackwise_throttles_left_behind{by="rackwise"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A run of rackwise has left replication throttles on {{ $labels.cluster }}. Run rackwise status, then rackwise cancel."
      - alert: KafkaThrottlesLeftBehind
        # A rate that is kept on the brokers on purpose slows nothing until a topic lists replicas to throttle.
        expr: max by (cluster) (rackwise_throttles_left_behind{by="other", kind="topic"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Topics on {{ $labels.cluster }} have throttled replicas, and nothing is moving. Run rackwise status."
      - alert: RackwiseMinIsrLeftLowered
        expr: max by (cluster) (rackwise_topics_min_isr_lowered) > 0 and max by (cluster) (rackwise_runs_in_progress) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A run of rackwise has left a topic's min ISR lowered on {{ $labels.cluster }}. Run rackwise status."
      - alert: RackwiseRunStalled
        expr: >-
          max by (cluster, command) (changes(rackwise_run_progress_ratio[10m])) == 0
          and max by (cluster, command) (rackwise_run_progress_ratio)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "rackwise {{ $labels.command }} on {{ $labels.cluster }} has made no progress for at least 20 minutes. Run rackwise status."
      - alert: RackwiseRunAbandoned
        # It stops after a day, since a killed run stays open in the record until a later one takes its place.
        expr: min by (cluster, command) (rackwise_run_silent_seconds) < 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "rackwise {{ $labels.command }} on {{ $labels.cluster }} fell silent before it ended. Run rackwise status."
