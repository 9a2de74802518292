# Raw HAProxy directives, for what has no field. Only an admin can apply them. See docs/snippets.md.
#
#   curl -i http://127.0.0.1:8080/ping
#   curl -i -H 'Host: docs.example.com' http://127.0.0.1:8080/
kind: ProxyGroup
id: default
snippet: |
  hard-stop-after 30m
  set-var proc.region str(west)
listeners:
  - name: http
    bind: "127.0.0.1:8080"
    snippet: |
      monitor-uri /ping
      http-response set-header X-Region %[var(proc.region)]
---
kind: App
id: /docs
healthCheck: {path: /health}
snippet: |
  http-check expect status 200
  http-request deny unless { method GET HEAD }
  compression algo gzip
---
{kind: Task, id: docs-1, app: /docs, host: 127.0.0.1, ports: [9061]}
---
{kind: Acl, id: docs, app: /docs, hosts: [docs.example.com]}
