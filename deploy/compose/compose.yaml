# Three replicas on a ZooKeeper ensemble, two proxies, Prometheus and Grafana. See docs/deploy.md.
# There is no TLS and no login here, so ports are published on loopback alone.
name: rattan

x-zookeeper: &zookeeper
  image: zookeeper:3.8
  restart: unless-stopped
  networks: [store]
x-zookeeper-environment: &zookeeper-environment
  ZOO_SERVERS: server.1=zookeeper-1:2888:3888;2181 server.2=zookeeper-2:2888:3888;2181 server.3=zookeeper-3:2888:3888;2181
  ZOO_STANDALONE_ENABLED: "false"
  ZOO_ADMINSERVER_ENABLED: "false"
  ZOO_AUTOPURGE_PURGEINTERVAL: "1"

x-rattan: &rattan
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *rattan
  command: [serve, --insecure, --data, /var/lib/rattan, --grpc, "0.0.0.0:7400", --http, "0.0.0.0:7401",
    --store, "zk://zookeeper-1,zookeeper-2,zookeeper-3/rattan", --allow-host, "rattan-1,rattan-2,rattan-3"]
  networks: [default, store]
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7401/readyz"]
    interval: 5s
    start_period: 1m

# HAProxy has a container of its own, so that it outlives its agent.
x-haproxy: &haproxy
  <<: *rattan
  init: true
  entrypoint: [sh, -c, "until [ -e haproxy.cfg ]; do sleep 0.2; done; exec haproxy -W -db -f /var/lib/rattan/haproxy.cfg -p haproxy.pid -S unix@master.sock,mode,600"]
  stop_signal: SIGUSR1
  ulimits: {nofile: 65536}

x-agent: &agent
  <<: *rattan
  command: [agent, haproxy, --insecure, --server, "rattan-1:7400,rattan-2:7400,rattan-3:7400", --group, default,
    --dir, /var/lib/rattan, --master-socket, /var/lib/rattan/master.sock, --metrics, "0.0.0.0:7404"]

services:
  zookeeper-1:
    <<: *zookeeper
    environment: {<<: *zookeeper-environment, ZOO_MY_ID: "1"}
    volumes: ["zookeeper-1:/data", "zookeeper-1-log:/datalog"]
  zookeeper-2:
    <<: *zookeeper
    environment: {<<: *zookeeper-environment, ZOO_MY_ID: "2"}
    volumes: ["zookeeper-2:/data", "zookeeper-2-log:/datalog"]
  zookeeper-3:
    <<: *zookeeper
    environment: {<<: *zookeeper-environment, ZOO_MY_ID: "3"}
    volumes: ["zookeeper-3:/data", "zookeeper-3-log:/datalog"]

  rattan-1:
    <<: *server
    ports: ["127.0.0.1:7400:7400", "127.0.0.1:7401:7401"]
    volumes: ["rattan-1:/var/lib/rattan"]
  rattan-2:
    <<: *server
    ports: ["127.0.0.1:7410:7400", "127.0.0.1:7411:7401"]
    volumes: ["rattan-2:/var/lib/rattan"]
  rattan-3:
    <<: *server
    ports: ["127.0.0.1:7420:7400", "127.0.0.1:7421:7401"]
    volumes: ["rattan-3:/var/lib/rattan"]

  haproxy-1:
    <<: *haproxy
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["proxy-1:/var/lib/rattan"]
  agent-1:
    <<: *agent
    environment: {RATTAN_ID: proxy-1}
    network_mode: service:haproxy-1
    pid: service:haproxy-1
    volumes: ["proxy-1:/var/lib/rattan"]
  haproxy-2:
    <<: *haproxy
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["proxy-2:/var/lib/rattan"]
  agent-2:
    <<: *agent
    environment: {RATTAN_ID: proxy-2}
    network_mode: service:haproxy-2
    pid: service:haproxy-2
    volumes: ["proxy-2:/var/lib/rattan"]

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
  grafana:
    image: grafana/grafana:11.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment: {GF_AUTH_ANONYMOUS_ENABLED: "true", GF_ANALYTICS_REPORTING_ENABLED: "false", GF_ANALYTICS_CHECK_FOR_UPDATES: "false"}
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/rattan.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/rattan.yml:ro
      - ../grafana:/etc/grafana/dashboards:ro

networks:
  store: {internal: true}

volumes:
  zookeeper-1:
  zookeeper-1-log:
  zookeeper-2:
  zookeeper-2-log:
  zookeeper-3:
  zookeeper-3-log:
  rattan-1:
  rattan-2:
  rattan-3:
  proxy-1:
  proxy-2:
