# Sample Prometheus alerts. They take the scrape job "ringward" for one cluster of
# coordinators. Raise the phase thresholds above a timed ring's overlap.
groups:
  - name: ringward-coordinators
    rules:
      - alert: RingwardUnreachable
        expr: up{job="ringward"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Coordinator {{ $labels.instance }} cannot be scraped."
      - alert: RingwardNoLeader
        expr: max by (job) (ringward_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator leads, so no change moves on. Check etcd."
      - alert: RingwardEtcdOutOfTouch
        expr: ringward_etcd_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Coordinator {{ $labels.instance }} cannot reach etcd, and renews no lease."
      - alert: RingwardStoreFull
        expr: ringward_store_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk or etcd's quota is full, so no change or new lease is stored. The log says which."
      - alert: RingwardStoreNearQuota
        expr: ringward_store_used_bytes / ringward_store_quota_bytes > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The rings and their history near the quota. Raise --quota or lower --keep-epochs."
      - alert: RingwardCommitsFailing
        expr: increase(ringward_commit_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Coordinator {{ $labels.instance }} keeps failing to store epochs."
      - alert: RingwardCommitsSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(ringward_commit_duration_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Storing an epoch takes over a second. Check etcd's disk."
      - alert: RingwardServerErrors
        expr: sum by (job, instance) (rate(ringward_http_errors_total{code=~"5.."}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Coordinator {{ $labels.instance }} is failing requests."
      - alert: RingwardWatchersNearLimit
        expr: ringward_watchers / ringward_watchers_limit > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Coordinator {{ $labels.instance }} nears --max-watchers."
      - alert: RingwardCredentialsStale
        expr: ringward_credentials_stale == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Coordinator {{ $labels.instance }} cannot read its credentials file, so revocations are not applied."
      - alert: RingwardCertificateExpiring
        expr: ringward_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within a week."
  - name: ringward-backups
    rules:
      - alert: RingwardBackupsFailing
        expr: ringward_backup_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The automatic backups of {{ $labels.instance }} fail, are partial, or are overdue. Its log says why."
      - alert: RingwardBackupOld
        expr: min by (job) (ringward_backup_age_seconds / ringward_backup_interval_seconds) > 2
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator has a whole backup that is younger than twice --backup-every."
      - alert: RingwardNoBackups
        expr: count by (job) (ringward_leader) unless count by (job) (ringward_backup_age_seconds)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "No coordinator takes backups. Give one a --backup-dir, or drop this alert if you take them yourself."
  - name: ringward-cluster
    rules:
      - alert: RingwardClusterDegraded
        expr: max by (job) (ringward_cluster_degraded) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The cluster is not whole. ringward cluster list says why, and what to do."
      - alert: RingwardClusterAtRisk
        expr: max by (job) (ringward_cluster_can_lose) < 1 and max by (job) (ringward_cluster_voters) > 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The cluster stops if one more member is lost. Bring a member back, or add one."
      - alert: RingwardClusterNoMajority
        expr: max by (job) (ringward_cluster_voters_up / ringward_cluster_voters) <= 0.5
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No member sees a majority, so no lease is renewed and no change is accepted."
      - alert: RingwardClusterLeaderFlaps
        expr: max by (job) (increase(ringward_cluster_leader_changes_total[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The cluster keeps electing new leaders. Check the members' network, disks and processors."
      - alert: RingwardPeerCertificateExpiring
        expr: ringward_peer_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The peer certificate of {{ $labels.instance }} expires within 30 days. Renew it with ringward cluster certs."
  - name: ringward-rings
    rules:
      - alert: RingwardRingDamaged
        expr: max by (job, ring) (ringward_ring_damaged) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Ring {{ $labels.ring }} cannot be read from etcd, and has stopped. ringward status names the key."
      - alert: RingwardKeysUnavailable
        expr: max by (job, ring) (ringward_ring_unavailable_ratio > 0 and ringward_ring_nodes > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the keys of ring {{ $labels.ring }} are not served. ringward status says why, and what to do."
      - alert: RingwardRingEmpty
        expr: max by (job, ring) (ringward_ring_nodes) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Ring {{ $labels.ring }} has no members, so no key is served. Join nodes, or delete the ring."
      - alert: RingwardKeysDegraded
        expr: max by (job, ring) (ringward_ring_degraded_ratio > 0 and ringward_ring_nodes > 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the keys of ring {{ $labels.ring }} lack a replica. ringward status says why, and what to do."
      - alert: RingwardNodesDown
        expr: max by (job, ring) (ringward_ring_nodes_down) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Ring {{ $labels.ring }} has {{ $value }} down. Restart them, or remove them with ringward leave."
      - alert: RingwardManyNodesDown
        expr: max by (job, ring) (ringward_ring_nodes_down / ringward_ring_nodes) > 1 / 3
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Over a third of ring {{ $labels.ring }} is down."
      - alert: RingwardPhaseStuck
        expr: max by (job, ring) (ringward_ring_phase_age_seconds) > 1800
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Ring {{ $labels.ring }} has been in one phase for 30 minutes. ringward status says what it waits for."
      - alert: RingwardCutoverStuck
        expr: max by (job, ring) (ringward_ring_phase_age_seconds and ignoring (phase) ringward_ring_phase{phase="cutover"} == 1) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Ring {{ $labels.ring }} is held up in cutover, which never times out. ringward status says what it waits for."
      - alert: RingwardChangeStuck
        expr: max by (job, ring) (ringward_ring_oldest_change_age_seconds) > 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A change of ring {{ $labels.ring }} has been open for an hour. ringward status says what it waits for."
      - alert: RingwardShortOfReplicas
        expr: max by (job, ring) (ringward_ring_short_of_replicas_ratio > 0 and ringward_ring_nodes > 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Ring {{ $labels.ring }} has fewer owners than its replicas. Join more nodes."
      - alert: RingwardRingHeld
        expr: max by (job, ring) (ringward_ring_held) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Ring {{ $labels.ring }} was restored and moves nothing until its nodes are back, or an operator resumes it."
