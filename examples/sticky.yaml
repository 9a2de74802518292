# Each client stays with one task. The third task is being drained: it keeps its clients and gets no new ones.
# It suits any group.
#
#   curl -b jar -c jar -H 'Host: cart.example.com' http://127.0.0.1:8080/
kind: App
id: /cart
sticky: {}
maxConnectionsPerTask: 50
timeouts: {server: 10s}
healthCheck: {path: /health}
---
{kind: Task, id: cart-1, app: /cart, host: 127.0.0.1, ports: [9051]}
---
{kind: Task, id: cart-2, app: /cart, host: 127.0.0.1, ports: [9052], weight: 50}
---
{kind: Task, id: cart-3, app: /cart, host: 127.0.0.1, ports: [9053], drain: true}
---
{kind: Acl, id: cart, app: /cart, hosts: [cart.example.com]}
