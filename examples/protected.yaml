# An open site whose /admin needs a known address and a password. It suits any group.
# A password crosses plain HTTP in the clear, so outside a trial combine this with https.yaml.
#
#   curl -u ops:change-me -H 'Host: forum.example.com' http://127.0.0.1:8080/admin
#   curl --path-as-is -H 'Host: forum.example.com' http://127.0.0.1:8080/%61dmin    # 400
- {kind: App, id: /forum}
- {kind: Task, id: forum-1, app: /forum, host: 127.0.0.1, ports: [9075]}
- {kind: Acl, id: forum, app: /forum, hosts: [forum.example.com]}

- kind: Acl
  id: forum-admin
  app: /forum
  hosts: [forum.example.com]
  paths: [/admin]
  policy:
    allowSources: [127.0.0.0/8, 10.0.0.0/8]
    # Wrong passwords count too.
    rateLimit: {requests: 20, period: 1m}
    basicAuth:
      realm: Forum admin
      # Once it is stored, the name alone keeps the password.
      users: [{name: ops, password: change-me}]
    requestHeaders: {remove: [Authorization]}
    responseHeaders: {set: {Cache-Control: no-store}}
