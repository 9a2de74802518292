# scripts/package runs this from the root of the checkout.
name: rattan
arch: ${GOARCH}
version: ${VERSION}
section: net
maintainer: The Rattan project
description: |
  A control plane for HAProxy fleets and ZooKeeper ensembles
  It keeps HAProxy in step with apps and their tasks, without reloads, and
  changes an ensemble one member at a time. No unit is enabled by default.
umask: 0o022
recommends: [haproxy]
overrides:
  deb:
    depends: [passwd]
    suggests: [zookeeper]
  rpm:
    depends: [shadow-utils]
scripts:
  postinstall: deploy/package/postinstall
  preremove: deploy/package/preremove
contents:
  - {src: bin/package/rattan, dst: /usr/bin/rattan, file_info: {mode: 0o755}}
  - {src: deploy/systemd/*.service, dst: /usr/lib/systemd/system/}
  - {src: deploy/systemd/rattan-.service.d, dst: /usr/lib/systemd/system/rattan-.service.d, type: tree}
  - {dst: /etc/rattan, type: dir, file_info: {mode: 0o755}}
  # It may come to hold a token. systemd reads it as root.
  - {src: deploy/package/common.env, dst: /etc/rattan/common.env, type: config|noreplace, file_info: {mode: 0o600}}
  - {src: bin/package/bash, dst: /usr/share/bash-completion/completions/rattan}
  - {src: bin/package/zsh, dst: /usr/share/zsh/vendor-completions/_rattan, packager: deb}
  - {src: bin/package/zsh, dst: /usr/share/zsh/site-functions/_rattan, packager: rpm}
  - {src: bin/package/fish, dst: /usr/share/fish/vendor_completions.d/rattan.fish}
  - {src: README.md, dst: /usr/share/doc/rattan/README.md}
  - {src: docs, dst: /usr/share/doc/rattan/docs, type: tree}
  - {src: examples, dst: /usr/share/rattan/examples, type: tree}
  - {src: deploy/prometheus/alerts.yml, dst: /usr/share/rattan/prometheus/alerts.yml}
  - {src: deploy/grafana/dashboard.json, dst: /usr/share/rattan/grafana/dashboard.json}
