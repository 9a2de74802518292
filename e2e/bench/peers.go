package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
)

const peerPause = 300 * time.Millisecond

// portOf gives the first task of one app to the other origin.
func (o origins) portOf(app, n, moved int) int {
	if app == moved && n == 0 {
		return o.other
	}
	return o.usual
}

func (b *bench) awaitAnswer(proxy, host string) {
	harness.Eventually(b, func() error {
		browser := harness.Browser{Proxy: proxy}
		defer browser.Close()
		answer, err := browser.Get(host, "/")
		if err == nil && answer != "usual" {
			err = fmt.Errorf("%s is answered by %q", host, answer)
		}
		return err
	})
}

// renderAndReload is the least that any tool of that kind costs: routes in a map, no store, no
// template engine and no check.
func (b *bench) renderAndReload(apps int) series {
	defer b.scope()()
	o, proxy, haproxy := b.startOrigins(), harness.OwnIP()+":18080", harness.WatchHAProxy(b)
	path := func(name string) string { return filepath.Join(haproxy.Dir, name) }
	render := func(moved int) {
		var config, routes bytes.Buffer
		fmt.Fprintf(&config, "defaults\n mode http\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n"+
			"frontend http\n bind %s\n use_backend %%[req.hdr(host),map_str(%s)]\n", proxy, path("routes.map"))
		for app := range apps {
			fmt.Fprintf(&routes, "%s app-%d\n", hostOf(app), app)
			fmt.Fprintf(&config, "backend app-%d\n", app)
			for n := range tasksPerApp {
				fmt.Fprintf(&config, " server task-%d 127.0.0.1:%d\n", n, o.portOf(app, n, moved))
			}
		}
		harness.Check(b, os.WriteFile(path("routes.map"), routes.Bytes(), 0o600))
		harness.Check(b, os.WriteFile(path("haproxy.cfg"), config.Bytes(), 0o600))
	}
	render(-1)
	program, err := haproxyexec.Find("")
	harness.Check(b, err)
	harness.Start(b, "haproxy", program, "-W", "-f", path("haproxy.cfg"), "-p", path("haproxy.pid"), "-S", path("master.sock"))
	// A master that has only just loaded its config may drop a reload.
	settle := func() {
		haproxy.Worker()
		time.Sleep(peerPause)
	}
	settle()
	return series{"render and reload", prober{b, proxy, true}.sample(b.peerSamples, func(app int) change {
		return change{func() { render(app); haproxy.Reload() }, hostOf(app), "other", settle}
	}), int64(b.peerSamples)}
}

// traefik has its REST provider replace the config, with no throttle. Making the body is not timed.
func (b *bench) traefik(program string, apps int) series {
	defer b.scope()()
	o, ip := b.startOrigins(), harness.OwnIP()
	proxy, api := ip+":18080", ip+":18081"
	harness.Start(b, "traefik", program, "--entrypoints.web.address="+proxy, "--entrypoints.traefik.address="+api,
		"--providers.rest.insecure=true", "--providers.providersThrottleDuration=0s", "--global.checknewversion=false", "--global.sendanonymoususage=false")
	put := func(body string) error {
		request, err := http.NewRequest(http.MethodPut, "http://"+api+"/api/providers/rest", strings.NewReader(body))
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
			return fmt.Errorf("traefik answers %s", response.Status)
		}
		return nil
	}
	first := traefikConfig(o, apps, -1)
	harness.Eventually(b, func() error { return put(first) })
	b.awaitAnswer(proxy, hostOf(0))
	return series{"Traefik", prober{b, proxy, true}.sample(b.peerSamples, func(app int) change {
		body := traefikConfig(o, apps, app)
		return change{func() { harness.Check(b, put(body)) }, hostOf(app), "other", func() { time.Sleep(peerPause) }}
	}), 0}
}

func traefikConfig(o origins, apps, moved int) string {
	routers, services := make([]string, apps), make([]string, apps)
	for app := range apps {
		servers := make([]string, tasksPerApp)
		for n := range servers {
			servers[n] = fmt.Sprintf(`{"url": "http://127.0.0.1:%d"}`, o.portOf(app, n, moved))
		}
		routers[app] = fmt.Sprintf("\"app-%d\": {\"rule\": \"Host(`%s`)\", \"entryPoints\": [\"web\"], \"service\": \"app-%[1]d\"}", app, hostOf(app))
		services[app] = fmt.Sprintf(`"app-%d": {"loadBalancer": {"servers": [%s]}}`, app, strings.Join(servers, ","))
	}
	return fmt.Sprintf(`{"http": {"routers": {%s}, "services": {%s}}}`, strings.Join(routers, ","), strings.Join(services, ","))
}
