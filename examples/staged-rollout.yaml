# Config changes go to one agent first, and to the others once it has run them for 30 seconds.
# Tasks go to all at once. See docs/rollouts.md.
kind: ProxyGroup
id: default
listeners:
  - {name: http, bind: "127.0.0.1:8080"}
defaultAcl: {hosts: ["{{.Name}}.example.com"]}
rollout: {canaries: 1, pause: 30s}
---
kind: App
id: /shop
---
kind: Task
id: shop-1
app: /shop
host: 127.0.0.1
ports: [9001]
