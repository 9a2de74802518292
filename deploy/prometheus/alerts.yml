# Alerts on Rattan's metrics. They assume one Rattan for each Prometheus, in jobs whose names start with "rattan".
groups:
  - name: Rattan control plane
    rules:
      - alert: RattanDown
        expr: up{job=~"rattan.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: "Proxies keep serving. If it is an agent, its proxy gets no changes."
      - alert: RattanStoreUnavailable
        expr: rattan_store_available == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store"
          description: "It takes no writes. Check ZooKeeper's quorum; the registry's log has the cause."
      - alert: RattanRendererStalled
        expr: rattan_renderer_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The renderer at {{ $labels.instance }} is stalled"
          description: "No change reaches its agents. Run rattan status for the cause."
      - alert: RattanSourceStale
        expr: max by (source) (rattan_source_staleness_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The source {{ $labels.source }} cannot be read"
          description: "Proxies send traffic to the tasks that it last reported. Run rattan get sources."
      - alert: RattanRemovalHeld
        expr: max by (source) (rattan_source_held_apps) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The source {{ $labels.source }} has lost {{ $value }} apps, which are still served"
          description: "If they are really gone, run rattan confirm {{ $labels.source }}."
      - alert: RattanErrorFindings
        expr: max by (kind, code) (rattan_findings_by_code{severity="error"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} have the finding {{ $labels.code }}"
          description: "Run rattan get {{ $labels.kind }} --with-findings."
      - alert: RattanCertificateExpiresSoon
        expr: min by (certificate) (rattan_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.certificate }} expires within 14 days"
          description: "Apply its successor under the same id."
      - alert: RattanCertificateExpires
        expr: min by (certificate) (rattan_certificate_expiry_timestamp_seconds) - time() < 2 * 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The certificate {{ $labels.certificate }} expires within 2 days, or has expired"
          description: "Apply its successor under the same id."
      - alert: RattanLoginCertificateExpiresSoon
        expr: rattan_login_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The --tls-cert of {{ $labels.instance }} expires within 14 days"
          description: "Run rattan ca issue with --renew, and replace the file. No restart is needed."
  - name: Rattan fleet
    rules:
      - alert: RattanAgentRejected
        expr: sum by (target) (rattan_agents{state="rejected"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Agents of {{ $labels.target }} reject their config"
          description: "They serve their last good one. Run rattan status for the cause."
      - alert: RattanAgentLagging
        expr: max by (target) (rattan_agent_lag_seconds) > 30
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "An agent of {{ $labels.target }} is more than 30 s behind"
          description: "Run rattan get agents to see which."
      - alert: RattanAgentCutOff
        expr: rattan_agent_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The agent at {{ $labels.instance }} has no renderer"
          description: "Its program serves what it last had. The agent's log has the cause."
      - alert: RattanSlowPropagation
        expr: histogram_quantile(0.99, sum by (target, le) (rate(rattan_propagation_seconds_bucket{target=~"groups/.*"}[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Changes take over 5 s to go live in {{ $labels.target }}"
          description: "Look at the reloads, and at a trace."
      - alert: RattanFrequentReloads
        expr: sum by (instance, target) (increase(rattan_agent_reloads_total{reason!="template"}[15m])) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "HAProxy at {{ $labels.instance }} is reloaded more than twice a minute"
          description: "rattan get agents -o yaml has the last reason."
      - alert: RattanDrift
        expr: increase(rattan_agent_repairs_total[30m]) > 2
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps altering what the agent at {{ $labels.instance }} runs"
          description: "The agent repairs it, and its log says what."
      - alert: RattanHostFinding
        expr: rattan_agent_findings{severity="error"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} has the finding {{ $labels.code }}"
          description: "Run rattan get agents."
      - alert: RattanHAProxyDown
        expr: rattan_haproxy_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "HAProxy at {{ $labels.instance }} does not answer"
          description: "The agent's log, and HAProxy's, have the cause."
      - alert: RattanZooKeeperNotServing
        expr: rattan_zookeeper_mode{mode=~"down|looking"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The member of {{ $labels.target }} at {{ $labels.instance }} is {{ $labels.mode }}"
          description: "Run rattan status."
      - alert: RattanZooKeeperNoLeader
        expr: sum by (target) (rattan_zookeeper_mode{mode="leader"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} has no leader"
          description: "This alert needs the agent of every member to be scraped."
  - name: Rattan traffic
    rules:
      - alert: RattanAppHasNoTask
        expr: max by (app) (rattan_app_tasks_up) == 0 and sum by (app) (rate(rattan_app_sessions_total[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.app }} gets traffic and has no healthy task"
          description: "Run rattan get tasks --app {{ $labels.app }}."
      - alert: RattanAppErrors
        expr: sum by (app) (rate(rattan_app_responses_total{class="5xx"}[5m])) / sum by (app) (rate(rattan_app_responses_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than 5% of the responses for {{ $labels.app }} are 5xx"
          description: "The app's own log is the place to start."
