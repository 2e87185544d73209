# Run with: promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: keys that are not served, as one of two coordinators sees them
    interval: 1m
    input_series:
      - {series: 'ringward_ring_nodes{job="ringward", instance="a", ring="kv"}', values: 5x10}
      - {series: 'ringward_ring_nodes{job="ringward", instance="b", ring="kv"}', values: 5x10}
      - {series: 'ringward_ring_unavailable_ratio{job="ringward", instance="a", ring="kv"}', values: 0 0.25 0 0.25 0.25 0.25 0}
      - {series: 'ringward_ring_unavailable_ratio{job="ringward", instance="b", ring="kv"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingwardKeysUnavailable}
      - eval_time: 5m
        alertname: RingwardKeysUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, job: ringward, ring: kv}
            exp_annotations: {summary: "25% of the keys of ring kv are not served. ringward status says why, and what to do."}
      - {eval_time: 6m, alertname: RingwardKeysUnavailable}
      - {eval_time: 10m, alertname: RingwardRingEmpty}

  - name: an empty ring raises one alert, and not three
    interval: 1m
    input_series:
      - {series: 'ringward_ring_nodes{job="ringward", ring="kv"}', values: 0x40}
      - {series: 'ringward_ring_unavailable_ratio{job="ringward", ring="kv"}', values: 1x40}
      - {series: 'ringward_ring_degraded_ratio{job="ringward", ring="kv"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingwardRingEmpty}
      - eval_time: 5m
        alertname: RingwardRingEmpty
        exp_alerts:
          - exp_labels: {severity: critical, job: ringward, ring: kv}
            exp_annotations: {summary: "Ring kv has no members, so no key is served. Join nodes, or delete the ring."}
      - {eval_time: 40m, alertname: RingwardKeysUnavailable}
      - {eval_time: 40m, alertname: RingwardKeysDegraded}

  - name: keys that lack a replica for long
    interval: 1m
    input_series:
      - {series: 'ringward_ring_nodes{job="ringward", ring="kv"}', values: 5x40}
      - {series: 'ringward_ring_degraded_ratio{job="ringward", ring="kv"}', values: 0.6x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: RingwardKeysDegraded}
      - eval_time: 30m
        alertname: RingwardKeysDegraded
        exp_alerts:
          - exp_labels: {severity: warning, job: ringward, ring: kv}
            exp_annotations: {summary: "60% of the keys of ring kv lack a replica. ringward status says why, and what to do."}

  - name: one coordinator's backups fail, and the other's are enough
    interval: 1m
    input_series:
      - {series: 'ringward_leader{job="ringward", instance="a"}', values: 1x70}
      - {series: 'ringward_leader{job="ringward", instance="c"}', values: 0x70}
      - {series: 'ringward_backup_failing{job="ringward", instance="a"}', values: 1x70}
      - {series: 'ringward_backup_failing{job="ringward", instance="b"}', values: 0x70}
      - {series: 'ringward_backup_age_seconds{job="ringward", instance="a"}', values: 9000+60x70}
      - {series: 'ringward_backup_age_seconds{job="ringward", instance="b"}', values: 100x70}
      - {series: 'ringward_backup_interval_seconds{job="ringward", instance="a"}', values: 3600x70}
      - {series: 'ringward_backup_interval_seconds{job="ringward", instance="b"}', values: 3600x70}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingwardBackupsFailing}
      - eval_time: 10m
        alertname: RingwardBackupsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: ringward, instance: a}
            exp_annotations: {summary: "The automatic backups of a fail, are partial, or are overdue. Its log says why."}
      - {eval_time: 70m, alertname: RingwardBackupOld}
      - {eval_time: 70m, alertname: RingwardNoBackups}

  - name: the newest backup grows old
    interval: 1m
    input_series:
      - {series: 'ringward_backup_age_seconds{job="ringward", instance="a"}', values: 7000+60x30}
      - {series: 'ringward_backup_interval_seconds{job="ringward", instance="a"}', values: 3600x30}
    alert_rule_test:
      - {eval_time: 18m, alertname: RingwardBackupOld}
      - eval_time: 19m
        alertname: RingwardBackupOld
        exp_alerts:
          - exp_labels: {severity: critical, job: ringward}
            exp_annotations: {summary: "No coordinator has a whole backup that is younger than twice --backup-every."}

  - name: there has never been a backup
    interval: 1m
    input_series:
      - {series: 'ringward_backup_age_seconds{job="ringward", instance="a"}', values: Inf+0x30}
      - {series: 'ringward_backup_interval_seconds{job="ringward", instance="a"}', values: 3600x30}
    alert_rule_test:
      - eval_time: 15m
        alertname: RingwardBackupOld
        exp_alerts:
          - exp_labels: {severity: critical, job: ringward}
            exp_annotations: {summary: "No coordinator has a whole backup that is younger than twice --backup-every."}

  - name: nobody takes backups
    interval: 1m
    input_series:
      - {series: 'ringward_leader{job="ringward", instance="a"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: RingwardNoBackups}
      - eval_time: 60m
        alertname: RingwardNoBackups
        exp_alerts:
          - exp_labels: {severity: warning, job: ringward}
            exp_annotations: {summary: "No coordinator takes backups. Give one a --backup-dir, or drop this alert if you take them yourself."}

  - name: a member is cut off, and the other two go on
    interval: 1m
    input_series:
      - {series: 'ringward_cluster_voters{job="ringward", instance="a"}', values: 3x20}
      - {series: 'ringward_cluster_voters{job="ringward", instance="c"}', values: 3x20}
      - {series: 'ringward_cluster_voters_up{job="ringward", instance="a"}', values: 2x20}
      - {series: 'ringward_cluster_voters_up{job="ringward", instance="c"}', values: 1x20}
      - {series: 'ringward_cluster_can_lose{job="ringward", instance="a"}', values: 0x20}
      - {series: 'ringward_cluster_can_lose{job="ringward", instance="c"}', values: 0x20}
      - {series: 'ringward_cluster_degraded{job="ringward", instance="a"}', values: 1x20}
      - {series: 'ringward_cluster_degraded{job="ringward", instance="c"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingwardClusterDegraded}
      - eval_time: 5m
        alertname: RingwardClusterDegraded
        exp_alerts:
          - exp_labels: {severity: warning, job: ringward}
            exp_annotations: {summary: "The cluster is not whole. ringward cluster list says why, and what to do."}
      - {eval_time: 14m, alertname: RingwardClusterAtRisk}
      - eval_time: 15m
        alertname: RingwardClusterAtRisk
        exp_alerts:
          - exp_labels: {severity: critical, job: ringward}
            exp_annotations: {summary: "The cluster stops if one more member is lost. Bring a member back, or add one."}
      - {eval_time: 15m, alertname: RingwardClusterNoMajority}

  - name: two of three members are away
    interval: 1m
    input_series:
      - {series: 'ringward_cluster_voters{job="ringward", instance="a"}', values: 3x5}
      - {series: 'ringward_cluster_voters_up{job="ringward", instance="a"}', values: 3 1x4}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingwardClusterNoMajority}
      - eval_time: 2m
        alertname: RingwardClusterNoMajority
        exp_alerts:
          - exp_labels: {severity: critical, job: ringward}
            exp_annotations: {summary: "No member sees a majority, so no lease is renewed and no change is accepted."}

  - name: a rolling restart elects a few leaders
    interval: 1m
    input_series:
      - {series: 'ringward_cluster_leader_changes_total{job="ringward", instance="a"}', values: 1 2 3 4x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: RingwardClusterLeaderFlaps}

  - name: leaders keep changing
    interval: 1m
    input_series:
      - {series: 'ringward_cluster_leader_changes_total{job="ringward", instance="a"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RingwardClusterLeaderFlaps
        exp_alerts:
          - exp_labels: {severity: warning, job: ringward}
            exp_annotations: {summary: "The cluster keeps electing new leaders. Check the members' network, disks and processors."}

  - name: a peer certificate nears its end
    interval: 1m
    input_series:
      - {series: 'ringward_peer_certificate_expiry_timestamp_seconds{job="ringward", instance="a"}', values: 1000000x70}
      - {series: 'ringward_peer_certificate_expiry_timestamp_seconds{job="ringward", instance="b"}', values: 9000000x70}
    alert_rule_test:
      - eval_time: 60m
        alertname: RingwardPeerCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, job: ringward, instance: a}
            exp_annotations: {summary: "The peer certificate of a expires within 30 days. Renew it with ringward cluster certs."}
