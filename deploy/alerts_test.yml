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
