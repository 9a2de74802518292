global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: rattan
    static_configs:
      - targets: ["rattan-1:7401", "rattan-2:7401", "rattan-3:7401", "haproxy-1:7404", "haproxy-2:7404"]
