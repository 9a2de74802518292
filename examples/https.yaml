# HTTPS with HTTP/2 and HSTS, and a redirect to it. No key belongs in a manifest that is shared, so the
# certificate comes from its files. The same command renews it, with no reload.
#
#   openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 90 \
#     -subj /CN=store -addext subjectAltName=DNS:store.example.com -keyout key.pem -out cert.pem
#   rattan apply -f examples/https.yaml
#   rattan import certificate store cert.pem key.pem --groups secure
#   rattan agent haproxy --group secure --dir /tmp/secure
#   curl --cacert cert.pem --resolve store.example.com:8443:127.0.0.1 https://store.example.com:8443/
kind: ProxyGroup
id: secure
listeners:
  - {name: http, bind: "127.0.0.1:8442"}
  - {name: https, bind: "127.0.0.1:8443", tls: true}
apps: {idPrefixes: [/store]}
---
kind: App
id: /store/web
healthCheck: {path: /status}
---
kind: Task
id: store-1
app: /store/web
host: 127.0.0.1
ports: [9041]
---
kind: Acl
id: store
app: /store/web
hosts: [store.example.com]
groups: [secure]
policy:
  redirectToHttps: true
  hsts: {maxAge: 24h} # raise it once HTTPS works
