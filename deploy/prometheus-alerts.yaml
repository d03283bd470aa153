# Prometheus alert rules. They expect the coordinators to be scraped as the job "slotwise".
groups:
  - name: slotwise
    rules:
      - alert: SlotwiseCoordinatorDown
        expr: up{job="slotwise"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Coordinator {{ $labels.instance }} does not answer
          runbook: docs/guides/watch.md#slotwisecoordinatordown
      - alert: SlotwiseNoLeader
        expr: sum by (job) (slotwise_leader) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No coordinator leads
          runbook: docs/guides/watch.md#slotwisenoleader
      - alert: SlotwiseDatabaseDown
        expr: slotwise_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Coordinator {{ $labels.instance }} cannot reach its database
          runbook: docs/guides/watch.md#slotwisedatabasedown
      - alert: SlotwiseNodeDown
        expr: slotwise_node_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Node {{ $labels.node }} of {{ $labels.cluster }} is down
          runbook: docs/guides/watch.md#slotwisenodedown
      - alert: SlotwiseKeysLost
        expr: slotwise_findings{code="keys-lost"} > 0
        labels: { severity: critical }
        annotations:
          summary: A node of {{ $labels.cluster }} has lost keys
          runbook: docs/guides/watch.md#slotwisekeyslost
      - alert: SlotwiseHeldKeys
        expr: slotwise_node_held_keys > 0 and on (cluster) slotwise_findings{code="held-keys"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Node {{ $labels.node }} of {{ $labels.cluster }} holds keys that no client can see
          runbook: docs/guides/watch.md#slotwiseheldkeys
      - alert: SlotwiseOutsideClients
        expr: slotwise_node_outside_clients > 0 and on (cluster) slotwise_findings{code=~"bypassing-client|refused-client"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Programs use node {{ $labels.node }} of {{ $labels.cluster }} without Slotwise
          runbook: docs/guides/watch.md#slotwiseoutsideclients
      - alert: SlotwiseMigrationFailed
        expr: slotwise_migration_failed == 1 and on (cluster) slotwise_findings{code="migration-unfinished"} > 0
        labels: { severity: warning }
        annotations:
          summary: The last migration of {{ $labels.cluster }} failed
          runbook: docs/guides/watch.md#slotwisemigrationfailed
      - alert: SlotwiseSlotsFrozen
        expr: slotwise_frozen_slots > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Slots of {{ $labels.cluster }} stay frozen
          runbook: docs/guides/watch.md#slotwiseslotsfrozen
      - alert: SlotwiseReplicaLag
        expr: slotwise_replica_lag_bytes > 16 * 1024 * 1024
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Replica {{ $labels.replica }} of node {{ $labels.node }} lags
          runbook: docs/guides/watch.md#slotwisereplicalag
      - alert: SlotwiseCriticalFinding
        expr: slotwise_findings{severity="critical", code!~"node-down|keys-lost|held-keys|bypassing-client|refused-client|migration-unfinished"} > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The doctor finds {{ $labels.code }} in {{ $labels.cluster }}
          runbook: docs/guides/watch.md#slotwisecriticalfinding
      - alert: SlotwiseWarningFinding
        expr: slotwise_findings{severity="warning", code!~"node-down|keys-lost|held-keys|bypassing-client|refused-client|migration-unfinished"} > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The doctor finds {{ $labels.code }} in {{ $labels.cluster }}
          runbook: docs/guides/watch.md#slotwisewarningfinding
