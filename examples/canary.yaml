# One client in ten gets the next version of an app, and stays with it. It suits any group.
# To shift the traffic, change the weights and apply the file again; HAProxy is not reloaded.
#
#   curl -H 'Host: news.example.com' http://127.0.0.1:8080/
- {kind: App, id: /news/stable, healthCheck: {path: /health}}
- {kind: App, id: /news/canary, healthCheck: {path: /health}}
- {kind: Task, id: news-stable-1, app: /news/stable, host: 127.0.0.1, ports: [9071]}
- {kind: Task, id: news-canary-1, app: /news/canary, host: 127.0.0.1, ports: [9072]}

# While the canary has no healthy task, its share goes to the stable app.
- kind: Acl
  id: news
  hosts: [news.example.com]
  split:
    - {app: /news/stable, weight: 90}
    - {app: /news/canary, weight: 10}
  splitByClient: true
