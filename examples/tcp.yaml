# TCP ports on the proxies, for what does not speak HTTP. It suits any group, such as that of "rattan dev".
# The ports open on the address of the group's first listener.
#
#   psql -h 127.0.0.1 -p 15432
#   redis-cli -p 16379
kind: App
id: /data/postgres
ports:
  - name: sql
    tcp: {port: 15432, allowSources: [127.0.0.0/8, 10.0.0.0/8]}
healthCheck: {protocol: tcp}
balance: leastconn
timeouts: {tunnel: 8h} # a pool's idle connections
---
kind: Task
id: postgres-1
app: /data/postgres
host: 127.0.0.1
ports: [9031]
---
# Bamboo's variable opens a port for the app's first one.
kind: App
id: /data/redis
env: {BAMBOO_TCP_PORT: "16379"}
---
kind: Task
id: redis-1
app: /data/redis
host: 127.0.0.1
ports: [9032]
