apiVersion: 1
providers:
  - {name: rattan, type: file, options: {path: /etc/grafana/dashboards}}
