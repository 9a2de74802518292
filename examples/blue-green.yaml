# Blue takes all the traffic, while green is tried under a host of its own. It suits any group.
# To switch, swap the two weights and apply the file again. "rattan rollback" switches back.
#
#   curl -H 'Host: pay.example.com' http://127.0.0.1:8080/
#   curl -H 'Host: green.pay.example.com' http://127.0.0.1:8080/
- {kind: App, id: /pay/blue}
- {kind: App, id: /pay/green}
- {kind: Task, id: pay-blue-1, app: /pay/blue, host: 127.0.0.1, ports: [9073]}
- {kind: Task, id: pay-green-1, app: /pay/green, host: 127.0.0.1, ports: [9074]}

# A share of weight 0 gets nothing, even while the other has no task.
- kind: Acl
  id: pay
  hosts: [pay.example.com]
  split:
    - {app: /pay/blue, weight: 100}
    - {app: /pay/green, weight: 0}

- {kind: Acl, id: pay-green, app: /pay/green, hosts: [green.pay.example.com]}
