# Two apps under paths of one host, which neither knows of. It suits any group.
#
#   curl -H 'Host: tools.example.com' http://127.0.0.1:8080/charts/cpu    # the task gets /cpu
#   curl -H 'Host: tools.example.com' http://127.0.0.1:8080/v1/users      # the task gets /api/v1/users
- {kind: App, id: /tools/charts}
- {kind: App, id: /tools/users}
- {kind: Task, id: charts-1, app: /tools/charts, host: 127.0.0.1, ports: [9076]}
- {kind: Task, id: users-1, app: /tools/users, host: 127.0.0.1, ports: [9077]}

- kind: Acl
  id: charts
  app: /tools/charts
  hosts: [tools.example.com]
  paths: [/charts]
  policy:
    # With no "to", the path is stripped. The app's redirect to /login becomes one to /charts/login.
    rewrite: {redirects: true}
    requestHeaders: {set: {X-Forwarded-Prefix: /charts}}

- kind: Acl
  id: users
  app: /tools/users
  hosts: [tools.example.com]
  paths: [/v1]
  policy:
    rewrite: {to: /api/v1}
