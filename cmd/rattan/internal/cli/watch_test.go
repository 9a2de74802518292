package cli_test

import (
	"strings"
	"testing"
)

func TestAWatchPrintsEachChangeOnceAndOutlastsTheServer(t *testing.T) {
	t.Parallel()
	flags := []string{"serve", "--data", t.TempDir(), "--grpc", freeAddress(t), "--http", anyPort}
	first := start(t, "", flags...)
	first.await(t, "(rendering the registry)")
	server := "RATTAN_SERVER=" + first.address(t, "grpc")
	apply := func(manifest string) { run(t, manifest, server, "apply", "-f", "-").expect(t, 0) }
	apply("[{kind: App, id: shop}, {kind: App, id: other}]")

	apps := start(t, "", server, "get", "apps", "--id-prefix", "shop", "--watch")
	one := start(t, "", server, "get", "task", "shop-1", "-w", "-o", "yaml")
	apps.await(t, `(added +/shop +api +0/0)`)
	apply("[{kind: Task, id: shop-1, app: shop, host: 127.0.0.1, ports: 1}, {kind: Task, id: other-1, app: other, host: 127.0.0.1, ports: 1}]")
	apps.await(t, `(changed +/shop +api +1/1)`)
	one.await(t, `(?s)(---\nevent: "added"\ntask:\n.*id: shop-1)`)

	first.stop()
	apps.await(t, "(does not answer)")
	start(t, "", flags...)
	apps.await(t, "(answers again)")
	run(t, "", server, "delete", "app", "shop").expect(t, 0)
	apps.await(t, `(deleted +/shop )`)
	one.await(t, `(event: "deleted")`)
	if rows := apps.stop().expect(t, 0).stdout.String(); strings.Count(rows, "/shop") != 3 || strings.Contains(rows, "other") {
		t.Errorf("want three rows of /shop, got:\n%s", rows)
	}
}

func TestAWatchOfNoServerFails(t *testing.T) {
	t.Parallel()
	run(t, "", "get", "apps", "--watch", "--server", freeAddress(t)).expect(t, 1, "cannot reach the registry")
}
