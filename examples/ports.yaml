# One app with three ports: a site, an admin page that is also checked, and a TCP protocol. It suits any group.
#
#   curl -H 'Host: broker.example.com' http://127.0.0.1:8080/
#   curl -H 'Host: admin.broker.example.com' http://127.0.0.1:8080/
#   nc 127.0.0.1 15672
kind: App
id: /broker
ports:
  - {name: web}
  - {name: admin}
  - {name: amqp, servicePort: 15672, tcp: {}}
# Without a port, each would be asked for the path, and amqp could not answer.
healthCheck: {path: /health, port: admin}
---
kind: Task
id: broker-1
app: /broker
host: 127.0.0.1
ports: [9041, 9042, 9043] # in the order of the app's ports
---
{kind: Acl, id: broker, app: /broker, hosts: [broker.example.com]}
---
{kind: Acl, id: broker-admin, app: /broker, port: admin, hosts: [admin.broker.example.com]}
