package cli_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/marathontest"
)

func TestEveryFlagShowsItsVariableAndNoSecret(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		"serve", "validator", "registry", "renderer", "gateway", "dev", "agent haproxy", "apply", "diff", "get", "delete", "render", "status", "confirm",
	} {
		help := run(t, "", strings.Fields("RATTAN_MARATHON_PASSWORD=hush "+command+" --help")...).expect(t, 0, "[$RATTAN_INSECURE]").stdout.String()
		for _, line := range regexp.MustCompile(`(?m)^ +(-\w, )?--.*`).FindAllString(help, -1) {
			if strings.Contains(line, "hush") || !strings.Contains(line, "--help") && strings.Count(line, "[$RATTAN_") != 1 {
				t.Errorf("%s: %s", command, line)
			}
		}
	}
	run(t, "", "version").expect(t, 0, "rattan ")
}

func TestBadFlagsAreRefusedBeforeTheStoreIsMade(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "data")
	const serve = "serve --data DATA --grpc " + anyPort + " --http " + anyPort
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{serve + " --grpc :0", 1, "--grpc: :0 is not a loopback address"},
		{serve + " --http 0.0.0.0:0", 1, "--insecure"},
		{serve + " --http " + occupy(t).Addr().String(), 1, "address already in use"},
		{serve + " --haproxy /no/such/haproxy", 1, "/no/such/haproxy"},
		{serve + " --log-format xml", 1, "use text or json"},
		{serve + " --log-level loud", 2, "--log-level"},
		{serve + " --marathon-user me", 1, "--marathon-user has no effect without --marathon"},
		{serve + " --marathon ftp://127.0.0.1:1", 1, "http"},
		{serve + " --marathon http://127.0.0.1:1 --marathon-password a --marathon-password-file b", 1, "not both"},
		{"registry --data DATA --grpc " + anyPort + " --validator 0.0.0.0:1", 1, "--validator: 0.0.0.0:1 is not a loopback address"},
		{"dev --data DATA --grpc " + anyPort + " --http " + anyPort + " --proxy :0", 1, "--proxy: :0 is not a loopback address"},
		{"dev --data DATA --grpc " + anyPort + " --http " + anyPort + " --proxy " + anyPort + " --haproxy /no/such/haproxy", 1, "/no/such/haproxy"},
		{"dev --data DATA --grpc " + occupy(t).Addr().String(), 1, "address already in use"},
		{"agent haproxy --dir DATA --server 0.0.0.0:1", 1, "--insecure"},
		{"agent haproxy --dir DATA --server 127.0.0.1:1 --group a/b", 1, "--group"},
		{"agent haproxy", 2, `"dir" not set`},
		{"agent", 2, "rattan agent haproxy"},
		{"serve", 2, "give --data DIR for a store on disk, or --store zk://"},
		{"serve --data=", 1, "--data is empty"},
		{"serve --data DATA --store=", 1, "--store is empty"},
		{"serve --data DATA --store-user ops", 1, "--store-user has no effect without --store"},
		{"serve --data DATA --store 127.0.0.1:1/rattan", 1, "is not zk://HOST,HOST/PATH"},
		{"serve --data DATA --store zk://127.0.0.1:1/", 1, "is not zk://HOST,HOST/PATH"},
		{"serve --data DATA --store zk:///rattan", 1, "no host"},
		{"serve --data DATA --store zk://127.0.0.1:1/a,127.0.0.1:2/a", 1, "give it once"},
		{"serve --data DATA --store zk://127.0.0.1:1/a/../b", 1, "not the path of a znode"},
		{"serve --data DATA --store zk://127.0.0.1:1/zookeeper/a", 1, "ZooKeeper's own"},
		{"serve --data DATA --store zk://ops:pw@127.0.0.1:1/a", 1, "--store: it must not hold a user"},
		{"registry --data DATA --store zk://127.0.0.1:1/a --store-user ops", 1, "goes together"},
		{"registry --data DATA --store zk://127.0.0.1:1/a --store-cert DATA", 1, "goes together"},
		{"registry --data DATA --store zk://127.0.0.1:1/a --store-ca DATA", 1, "--store: read the CA file: open"},
		{"registry --data DATA --store zk://127.0.0.1:1/a --store-session-timeout 6ms", 1, "from 1s"},
		{"registry --data DATA --store zk://0.0.0.0:1/a --store-tls", 1, "needs TLS (--store-ca) and a login"},
		{"sevre", 2, "serve"},
	} {
		run(t, "", strings.Fields(strings.ReplaceAll(c.line, "DATA", data))...).expect(t, c.code, c.want)
		if _, err := os.Stat(data); !os.IsNotExist(err) {
			t.Fatalf("%s made the folder: %v", c.line, err)
		}
	}
}

func TestALockedOrDamagedStoreIsLeftAlone(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	line := []string{"RATTAN_DATA=" + data, "serve", "--grpc", anyPort, "--http", anyPort, "--log-format", "json"}
	first := start(t, "", line...)
	first.await(t, `"msg":"listening".*"grpc":"(127.*?)"`)
	run(t, "", line...).expect(t, 1, data, "another")
	first.stop().expect(t, 0)

	files, err := filepath.Glob(data + "/*.db")
	if err != nil || len(files) != 1 {
		t.Fatalf("found %q, %v", files, err)
	}
	damage := bytes.Repeat([]byte("damage"), 10_000)
	if err := os.WriteFile(files[0], damage, 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "", line...).expect(t, 1, data, "damaged")
	if after, err := os.ReadFile(files[0]); err != nil || !bytes.Equal(after, damage) {
		t.Errorf("the file was altered: %v", err)
	}
}

func TestSeparateProcesses(t *testing.T) {
	t.Parallel()
	validator := start(t, "", "validator", "--grpc", anyPort)
	checks := "RATTAN_VALIDATOR=" + validator.address(t, "grpc")
	registry := start(t, "", checks, "registry", "--grpc", anyPort, "--data", t.TempDir())
	records := registry.address(t, "grpc")
	renderer := start(t, "", checks, "renderer", "--grpc", anyPort, "--registry", records)
	renders := renderer.address(t, "grpc")
	gateway := start(t, "", checks, "gateway", "--http", anyPort, "--registry", records, "--renderer", renders)
	server, both := "RATTAN_SERVER="+records, "RATTAN_RENDERER="+renders

	run(t, group("127.0.0.1:1"), server, "apply", "-f", "-", "--wait").expect(t, 1, "nothing was stored", "has no renderer", "--renderer")
	run(t, "", server, "status").expect(t, 0, "revision 0", "has no renderer")
	run(t, "", "get", "apps", "--server", renders).expect(t, 1, "has no registry")
	run(t, "", "status", "--server", renders).expect(t, 0, "No agent is connected", "has no registry")
	run(t, "", "status", "--server", validator.address(t, "grpc")).expect(t, 1, "has no registry", "has no renderer")
	run(t, group("127.0.0.1:1"), server, both, "apply", "-f", "-", "--wait").expect(t, 0, "groups/default created")
	run(t, "", "render", "group", "default", "--server", renders).expect(t, 0, "bind 127.0.0.1:1")
	if body := fetch(t, "http://"+gateway.address(t, "http")+"/v1/groups/default", ""); !strings.Contains(body, "127.0.0.1:1") {
		t.Errorf("the gateway answers %s", body)
	}

	registry.stop().expect(t, 0)
	eventually(t, "the renderer to stall", func() bool {
		return strings.Contains(run(t, "", server, both, "status").expect(t, 1, "cannot reach the registry").stdout.String(), "The renderer is stalled")
	})
	for _, p := range []*process{validator, renderer, gateway} {
		p.stop().expect(t, 0)
	}
}

func TestMarathonIsFollowedAndAMassRemovalConfirmed(t *testing.T) {
	t.Parallel()
	marathon := marathontest.Start(t)
	for i := range 20 {
		marathon.SetApp(fmt.Sprintf(`{"id": "/app-%d", "version": "2024-01-01T00:00:00.000Z", "tasks": []}`, i))
	}
	guarded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "hush " {
			http.Error(w, "who?", http.StatusUnauthorized)
			return
		}
		marathon.ServeHTTP(w, r)
	}))
	t.Cleanup(guarded.Close)
	passwordFile := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(passwordFile, []byte("\uFEFFhush \r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	server := serve(t, "--marathon", guarded.URL+", "+guarded.URL, "--marathon-user", "me", "--marathon-password-file", passwordFile,
		"--marathon-id-prefix", "/m", "--marathon-resync", "1s")
	status := func() string { return run(t, "", server, "status").expect(t, 0).stdout.String() }
	eventually(t, "the apps", func() bool { return regexp.MustCompile(`marathon +current +20 +0 `).MatchString(status()) })
	export := run(t, "", server, "get", "app", "/m/app-1", "-o", "yaml").expect(t, 0, "source: marathon").stdout.String()
	run(t, export, server, "apply", "-f", "-").expect(t, 0, "apps/m/app-1 unchanged")

	marathon.Quietly(func() { marathon.Load([]byte(`{"apps": []}`)) })
	eventually(t, "the hold", func() bool { return regexp.MustCompile(`marathon +\w+ +20 +20 `).MatchString(status()) })
	run(t, "", server, "confirm", "marathon", "--held-apps", "3").expect(t, 1)
	run(t, "", server, "confirm", "marathon").expect(t, 0, "removed 20 held apps of marathon")
	run(t, "", server, "get", "all").expect(t, 0, "there are no records")
}
