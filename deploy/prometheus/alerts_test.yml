# For "promtool test rules": every alert fires on its trouble, and none on a healthy fleet.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rattan"}', values: 0x30}
      - {series: rattan_store_available, values: 0x30}
      - {series: rattan_renderer_stalled, values: 1x30}
      - {series: 'rattan_source_staleness_seconds{source="marathon"}', values: 0+60x30}
      - {series: 'rattan_source_held_apps{source="marathon"}', values: 40x30}
      - {series: 'rattan_findings_by_code{kind="acls",code="APP_MISSING",severity="error"}', values: 1x30}
      - {series: 'rattan_certificate_expiry_timestamp_seconds{certificate="shop"}', values: 86400x30}
      - {series: rattan_login_certificate_expiry_timestamp_seconds, values: 86400x30}
      - {series: 'rattan_agents{target="groups/default",state="rejected"}', values: 1x30}
      - {series: 'rattan_agent_lag_seconds{target="groups/default"}', values: 0+60x30}
      - {series: rattan_agent_connected, values: 0x30}
      - {series: 'rattan_propagation_seconds_bucket{target="groups/default",le="5"}', values: 0+1x30}
      - {series: 'rattan_propagation_seconds_bucket{target="groups/default",le="10"}', values: 0+9x30}
      - {series: 'rattan_propagation_seconds_bucket{target="groups/default",le="+Inf"}', values: 0+9x30}
      - {series: 'rattan_agent_reloads_total{reason="config"}', values: 0+5x30}
      - {series: rattan_agent_repairs_total, values: 0+1x30}
      - {series: 'rattan_agent_findings{severity="error"}', values: 1x30}
      - {series: rattan_haproxy_up, values: 0x30}
      - {series: 'rattan_zookeeper_mode{target="ensembles/main",mode="looking"}', values: 1x30}
      - {series: 'rattan_zookeeper_mode{target="ensembles/main",mode="leader"}', values: 0x30}
      - {series: 'rattan_app_tasks_up{app="/shop"}', values: 0x30}
      - {series: 'rattan_app_sessions_total{app="/shop"}', values: 0+60x30}
      - {series: 'rattan_app_responses_total{app="/shop",class="5xx"}', values: 0+60x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 25m
        exp_samples: [{labels: "{}", value: 21}]

  - interval: 1m
    input_series:
      - {series: 'up{job="rattan"}', values: 1x30}
      - {series: 'up{job="node"}', values: 0x30}
      - {series: rattan_store_available, values: 1x30}
      - {series: rattan_renderer_stalled, values: 0x30}
      - {series: 'rattan_source_staleness_seconds{source="marathon"}', values: 0x30}
      - {series: 'rattan_findings_by_code{kind="apps",code="PORT_MISSING",severity="warning"}', values: 1x30}
      - {series: 'rattan_certificate_expiry_timestamp_seconds{certificate="shop"}', values: 8640000x30}
      - {series: 'rattan_agents{target="groups/default",state="live"}', values: 9x30}
      - {series: 'rattan_agents{target="groups/default",state="rejected"}', values: 0x30}
      - {series: 'rattan_agent_reloads_total{reason="template"}', values: 0+5x30}
      - {series: 'rattan_zookeeper_mode{target="ensembles/main",mode="leader"}', values: 1x30}
      - {series: 'rattan_zookeeper_mode{target="ensembles/main",mode="down"}', values: 0x30}
      # An app that is scaled to nothing, and gets no traffic.
      - {series: 'rattan_app_tasks_up{app="/idle"}', values: 0x30}
      - {series: 'rattan_app_responses_total{app="/shop",class="2xx"}', values: 0+600x30}
      - {series: 'rattan_app_responses_total{app="/shop",class="5xx"}', values: 0+6x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 25m
        exp_samples: []
