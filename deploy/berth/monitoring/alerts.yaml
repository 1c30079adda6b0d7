# Each has a section of the same name in docs/runbook.md. $namespace stands for the release's.
BerthClaimsStuck:
  summary: "{{ $value }} claims will not bind as things stand. Run `berth explain -A`."
  expr: max(berth_controller_stuck_claims{namespace="$namespace"}) > 0
  for: 15m
  severity: warning
  needsController: true
BerthPodsGated:
  summary: "A pod has had Berth's gate for {{ $value | humanizeDuration }}. Run `berth explain -A`."
  expr: max(berth_controller_oldest_gated_pod_age_seconds{namespace="$namespace"}) > 900
  for: 1m
  severity: warning
  needsController: true
BerthRestoreWaiting:
  summary: "A pod has waited {{ $value | humanizeDuration }} for a clone or restore that is not being made. Run `berth explain -A`."
  expr: max(berth_controller_oldest_waiting_restore_age_seconds{namespace="$namespace"}) > 900
  for: 5m
  severity: warning
  needsController: true
BerthNodeProtectedLong:
  summary: "Berth has kept autoscalers from removing or replacing a node for {{ $value | humanizeDuration }}."
  expr: max(berth_controller_oldest_protected_node_age_seconds{namespace="$namespace"}) > 86400
  for: 5m
  severity: warning
  needsController: true
BerthSnapshotsUnrestorable:
  summary: "{{ $value }} snapshots cannot be restored. Run `berth audit -A`."
  expr: max(berth_controller_snapshots{namespace="$namespace",verdict="unrestorable"}) > 0
  for: 30m
  severity: warning
  needsController: true
BerthBoundWithoutSource:
  summary: "A clone or restore was bound to a volume that was not made from its source. Run `berth explain -A`."
  expr: sum(increase(berth_controller_warnings_total{namespace="$namespace",reason="BoundWithoutSource"}[1h])) > 0
  for: 1m
  severity: critical
  needsController: true
BerthWebhookUnreachable:
  summary: "The API server does not reach Berth's webhook, so new pods are not gated. Run `berth doctor`."
  expr: min(berth_controller_webhook_reachable{namespace="$namespace"}) == 0
  for: 5m
  severity: critical
  needsController: true
BerthGuestFailing:
  summary: Pods wait, or are placed without Berth, because the guest fails.
  expr: >-
    sum(increase(scheduler_berth_guest_failures_total{namespace="$namespace"}[15m])) > 0 or
    sum(increase(berth_controller_warnings_total{namespace="$namespace",reason=~"GateFailed|BerthIgnored"}[15m])) > 0
  for: 1m
  severity: warning
BerthResourceUnreadable:
  summary: "Berth's controller cannot read {{ $labels.resource }}."
  expr: min by (resource) (berth_controller_resource_readable{namespace="$namespace"}) == 0
  for: 10m
  severity: warning
  needsController: true
BerthControllerDown:
  summary: No replica of Berth's controller is ready, so no gate is lifted and no claim is repaired.
  expr: absent(berth_controller_ready{namespace="$namespace"} == 1)
  for: 5m
  severity: critical
  needsController: true
