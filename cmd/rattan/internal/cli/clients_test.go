package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

const examples = "../../../../examples"

// applyExamples applies, as one revision, examples that do not define the same records.
func applyExamples(t *testing.T, server string) {
	t.Helper()
	args := []string{server, "apply"}
	for _, name := range []string{"shop", "internal", "beta", "ensemble", "firewall"} {
		args = append(args, "-f", examples+"/"+name+".yaml")
	}
	run(t, "", args...).expect(t, 0)
}

func TestEachRepeatOfARecordIsReportedAtItsOwnLine(t *testing.T) {
	t.Parallel()
	thrice := strings.Repeat("- {kind: App, id: shop}\n", 3)
	run(t, thrice, serve(t), "apply", "-f", "-").expect(t, 1, "<stdin>:2: apps/shop", "<stdin>:3: apps/shop", "first at <stdin>:1")
}

func TestEachExampleAppliesToAnEmptyServer(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(examples + "/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("found %q, %v", files, err)
	}
	server := serve(t)
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		run(t, "", server, "apply", "-f", file).expect(t, 0, " created\n")
		run(t, "\uFEFF"+strings.ReplaceAll(string(text), "\n", "\r\n"), server, "diff", "-f", "-").expect(t, 0)
		run(t, "", server, "delete", "-f", file).expect(t, 0, " deleted\n")
		run(t, "", server, "get", "all").expect(t, 0, "there are no records")
	}
}

func TestApplyingWhatGetPrintsChangesNothing(t *testing.T) {
	t.Parallel()
	server := serve(t)
	const odd = "[{kind: App, id: bare}, {kind: App, id: secret, env: {API_TOKEN: hush, TEXT: \"a\\nb\"}}," +
		"{kind: Task, id: drained, app: bare, host: 127.0.0.1, ports: 1, weight: 0}, {kind: Acl, id: typed, app: bare, expression: hdr(host) -i a.example}]"
	applyExamples(t, server)
	run(t, odd, server, "apply", "-f", "-").expect(t, 0)
	for _, what := range []string{
		"all", "apps", "tasks", "acls", "groups", "apps --id-prefix none", "all --id-prefix none",
		"app bare", "app secret", "app tools/search", "task drained", "acl typed", "acl search", "acl _default/default/shop/web", "group internal",
	} {
		for _, format := range []string{"yaml", "json"} {
			export := run(t, "", strings.Fields(server+" get "+what+" -o "+format)...).expect(t, 0).stdout.String()
			var response registryv1.ApplyResponse
			answer := run(t, export, server, "apply", "-f", "-", "-o", "json").expect(t, 0).stdout.String()
			if err := protojson.Unmarshal([]byte(answer), &response); err != nil || response.GetRevision() != 2 {
				t.Fatalf("get %s -o %s: %v\n%s", what, format, err, answer)
			}
			if empty := strings.Contains(what, "none"); empty != (len(response.GetResults()) == 0) {
				t.Errorf("get %s -o %s applies as %s", what, format, answer)
			}
		}
	}
}

func TestAnExportCanBeReplayedElsewhere(t *testing.T) {
	t.Parallel()
	from, to := serve(t), serve(t)
	applyExamples(t, from)
	export := run(t, "", from, "get", "all", "-o", "json").expect(t, 0).stdout.String()
	run(t, export, to, "apply", "-f", "-").expect(t, 1, "--ignore-etags")
	run(t, export, to, "apply", "-f", "-", "--ignore-etags").expect(t, 0)
	config := run(t, "", from, "render", "group", "default").expect(t, 0, "shop.example.com").stdout.String()
	run(t, "", to, "render", "group", "default").expect(t, 0, config)
}

func TestALargeApplyIsStreamedSummarisedAndListedWhole(t *testing.T) {
	t.Parallel()
	server := serve(t)
	const apps, large = 1100, 50
	var text strings.Builder
	for i := range apps {
		padding := ""
		if i < large {
			padding = strings.Repeat("x ", 50_000)
		}
		fmt.Fprintf(&text, `{"kind": "App", "id": "app-%d", "env": {"PASSWORD": "%s"}}`, i, padding)
	}
	run(t, `{"kind": "App", "id": "app-0"}`, server, "apply", "-f", "-").expect(t, 0)
	if got := run(t, text.String(), server, "apply", "-f", "-").expect(t, 0).stdout.String(); got != "apps/app-0 updated\n1099 records created; -o json names them\n" {
		t.Errorf("got %.500s", got)
	}
	if rows := strings.Count(run(t, "", server, "get", "apps").expect(t, 0).stdout.String(), "\n/app-"); rows != apps {
		t.Errorf("%d apps are listed", rows)
	}
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	server := serve(t)
	const text = `\u001b[2J\u009b2J\r\u007f\u202e`
	app := `{"kind": "App", "id": "a", "env": {"NOTE": "` + text + `"}}`
	selector := `{"kind": "ProxyGroup", "id": "g", "listeners": {"name": "n", "bind": "127.0.0.1:1"}, "apps": {"labels": {"k": "` + text + `"}}}`
	printed := []*process{
		run(t, app, server, "diff", "-f", "-").expect(t, 1, "2J"),
		run(t, `{"kind": "App", "id": "`+text+`", "`+text+`": 1}`, server, "apply", "-f", "-").expect(t, 1, "2J"),
		run(t, app+selector, server, "apply", "-f", "-").expect(t, 0),
		run(t, "", server, "get", "app", "\x1b[2J").expect(t, 1, "2J"),
	}
	for _, format := range []string{"table", "json", "yaml"} {
		printed = append(printed, run(t, "", server, "get", "all", "-o", format).expect(t, 0, "2J"))
	}
	for _, p := range printed {
		if all := p.stdout.String() + p.stderr.String(); strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("printed %q", all)
		}
	}
	var got struct{ Env map[string]string }
	err := json.Unmarshal([]byte(run(t, "", server, "get", "app", "a", "-o", "json").stdout.String()), &got)
	if err != nil || got.Env["NOTE"] != "\x1b[2J\u009b2J\r\x7f\u202e" {
		t.Errorf("the escaped JSON reads as %q, %v", got, err)
	}
}

func TestAServerThatIsNotThereIsExplained(t *testing.T) {
	t.Parallel()
	gone, silent := freeAddress(t), occupy(t).Addr().String()
	run(t, "", "get", "apps", "--server", gone).expect(t, 1, "cannot reach the registry at "+gone, "rattan serve")
	run(t, "", "status", "--server", gone).expect(t, 1, "cannot reach")
	run(t, "", "status", "--server", silent, "--timeout", "50ms").expect(t, 1, "did not answer within 50ms")
	run(t, "", "status", "--server", "http://"+gone).expect(t, 1, "--server", "is not HOST:PORT")
	run(t, "", "status", "--server", gone+","+strings.TrimPrefix(serve(t), "RATTAN_SERVER=")).expect(t, 0, "revision 0")
	start(t, "", "status", "--server", silent).stop().expect(t, 1, "interrupted")
}

func TestWaitNamesTheAgentThatIsLate(t *testing.T) {
	t.Parallel()
	server := serve(t)
	conn, err := serving.Dial(strings.TrimPrefix(server, "RATTAN_SERVER="), false)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	stream, err := rendererv1.NewRendererServiceClient(conn).Subscribe(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	hello := &rendererv1.Hello{AgentId: "mute", Target: "groups/default"}
	if err := stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Hello{Hello: hello}}); err != nil {
		t.Fatal(err)
	}
	run(t, group("127.0.0.1:1"), server, "apply", "-f", "-").expect(t, 0)
	eventually(t, "the agent", func() bool {
		return strings.Contains(run(t, "", server, "get", "agent", "mute").stdout.String(), "updating")
	})
	run(t, group("127.0.0.1:2"), server, "apply", "-f", "-", "--wait", "--timeout", "3s").
		expect(t, 1, "groups/default updated", "agent mute of groups/default: has not answered", "1 agent did not answer within 3s")
}
