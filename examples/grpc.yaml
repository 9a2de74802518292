# A gRPC service. Each call is balanced by itself, and a path is a service's full name. With
# "tls: true" and a certificate, as in https.yaml, the listener takes gRPC over TLS.
#
#   rattan agent haproxy --group rpc --dir /tmp/rpc
#   grpcurl -plaintext -authority rpc.example.com 127.0.0.1:8450 list
kind: ProxyGroup
id: rpc
listeners: [{name: grpc, bind: "127.0.0.1:8450"}]
apps: {idPrefixes: [/rpc]}
timeouts: {client: 1h, server: 1h} # a stream that is silent for longer is cut
---
kind: App
id: /rpc/orders
ports: [{name: grpc, protocol: grpc}] # for tasks with TLS, add tls: {serverName: orders.internal}
healthCheck: {protocol: tcp}
---
kind: Task
id: orders-1
app: /rpc/orders
host: 127.0.0.1
ports: [9051]
---
kind: Acl
id: orders
app: /rpc/orders
hosts: [rpc.example.com]
groups: [rpc]
