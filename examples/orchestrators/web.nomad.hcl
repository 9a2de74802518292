# A Nomad job that Rattan routes by its tags. See docs/nomad-consul.md.
#
#   nomad job run examples/orchestrators/web.nomad.hcl
#   curl -H 'Host: web.example.com' http://127.0.0.1:8080/

variable "haproxy" {
  description = "HAProxy stands in for an application, and answers with its allocation's number."
  default     = "/usr/sbin/haproxy"
}

job "web" {
  group "web" {
    count = 2

    # Proxies learn at once that an allocation is to stop. This lets its open requests end.
    shutdown_delay = "2s"

    network {
      port "http" {}
    }

    service {
      provider = "nomad"
      name     = "web"
      port     = "http"
      tags     = ["rattan.host=web.example.com"]

      check {
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "10s"
      }
    }

    update {
      min_healthy_time = "1s"
    }

    task "web" {
      driver = "raw_exec"

      config {
        command = var.haproxy
        args    = ["-f", "${NOMAD_TASK_DIR}/app.cfg"]
      }

      template {
        destination = "local/app.cfg"
        data        = <<-EOT
          global
            maxconn 100
          frontend app
            mode http
            timeout client 30s
            bind {{env "NOMAD_ADDR_http"}}
            http-request return status 200 content-type text/plain string web-{{env "NOMAD_ALLOC_INDEX"}}
        EOT
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
