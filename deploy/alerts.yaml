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
