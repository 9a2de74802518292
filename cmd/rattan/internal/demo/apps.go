package demo

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const (
	groupID   = "default"
	webApp    = "/demo/web"
	apiApp    = "/demo/api"
	workerApp = "/demo/worker"
	webHost   = "web.example.com"
	customACL = "demo-api"
)

// apps are the demo's tasks, each an HTTP server that says who it is.
type apps struct {
	servers []*http.Server
	tasks   []*registryv1.Task
}

func startApps(ctx context.Context) (*apps, error) {
	a := &apps{tasks: []*registryv1.Task{
		{Id: "demo-web-1", App: webApp}, {Id: "demo-web-2", App: webApp}, {Id: "demo-api-1", App: apiApp}, {Id: "demo-worker-1", App: workerApp},
	}}
	for _, task := range a.tasks {
		listener, err := serving.Listen(ctx, "127.0.0.1:0", false)
		if err != nil {
			a.stop()
			return nil, fmt.Errorf("start the demo apps: %w", err)
		}
		task.Host, task.Ports = "127.0.0.1", []uint32{uint32(addressOf(listener).Port())}
		greeting := fmt.Sprintf("Hello from %s, task %s\n", task.GetApp(), task.GetId())
		server := &http.Server{
			Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, greeting) }),
			ReadHeaderTimeout: 10 * time.Second,
		}
		a.servers = append(a.servers, server)
		go func() { _ = server.Serve(listener) }() // It ends when stop closes it.
	}
	return a, nil
}

func (a *apps) stop() {
	for _, server := range a.servers {
		_ = server.Close()
	}
}

// records shows the three cases: an app with the default ACL, one with a custom ACL, one with none.
func (a *apps) records(bind netip.AddrPort) []*registryv1.Record {
	records := []*registryv1.Record{
		record.Wrap(&registryv1.ProxyGroup{
			Id:         groupID,
			Listeners:  []*registryv1.Listener{{Name: "http", Bind: bind.String()}},
			DefaultAcl: &registryv1.DefaultAcl{Hosts: []string{"{{.Env.SUBDOMAIN}}.example.com"}},
		}),
		record.Wrap(&registryv1.App{Id: webApp, Env: map[string]string{"SUBDOMAIN": "web"}, HealthCheck: &registryv1.HealthCheck{Path: "/"}}),
		record.Wrap(&registryv1.App{Id: apiApp, Env: map[string]string{"SUBDOMAIN": "api"}, HealthCheck: &registryv1.HealthCheck{Path: "/"}}),
		record.Wrap(&registryv1.App{Id: workerApp}),
		record.Wrap(&registryv1.Acl{Id: customACL, App: apiApp, Hosts: []string{webHost}, Paths: []string{"/api"}}),
	}
	for _, task := range a.tasks {
		records = append(records, record.Wrap(task))
	}
	return records
}

func addressOf(listener net.Listener) netip.AddrPort {
	tcp, _ := listener.Addr().(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// bindOf is addressOf for HAProxy, to which "[::]" does not mean IPv4 too.
func bindOf(listener net.Listener) netip.AddrPort {
	address := addressOf(listener)
	if address.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), address.Port())
	}
	return address
}

// reach returns the address at which this machine calls a listener.
func reach(listener net.Listener) netip.AddrPort {
	address := addressOf(listener)
	if address.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), address.Port())
	}
	return address
}
