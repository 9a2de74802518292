kind: ProxyGroup
id: default
listeners:
  - {name: http, bind: "0.0.0.0:8080"}
defaultAcl: {hosts: ["{{.Env.SUBDOMAIN}}.example.com"]}
