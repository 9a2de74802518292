# Two instances of a Consul service that Rattan routes by their tags. See docs/nomad-consul.md.
# They expect web servers on the ports 9001 and 9002.
#
#   consul services register examples/orchestrators/shop.consul.hcl
#   curl -H 'Host: store.example.com' http://127.0.0.1:8080/

services {
  id   = "shop-1"
  name = "shop"
  port = 9001
  tags = ["rattan.host=store.example.com", "urlprefix-/store strip=/store"]

  check {
    http     = "http://127.0.0.1:9001/"
    interval = "1s"
  }
}

services {
  id   = "shop-2"
  name = "shop"
  port = 9002
  tags = ["rattan.host=store.example.com", "urlprefix-/store strip=/store"]

  check {
    http     = "http://127.0.0.1:9002/"
    interval = "1s"
  }
}
