package gateway_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const group = `{"listeners":[{"name":"http","bind":"127.0.0.1:8080"}],"defaultAcl":{"hosts":["{{.Name}}.example.com"]}}`

func TestEmptyListsKeepTheirKey(t *testing.T) {
	s := start(t)
	for _, kind := range []string{"apps", "tasks", "acls", "groups", "agents", "sources"} {
		s.do("GET /v1/"+kind, "").is(200).has(kind, "[]")
		s.do("GET /v1/"+kind+"/", "").is(200).has(kind, "[]")
	}
}

func TestRecordsAsPeopleSendThem(t *testing.T) {
	s := start(t)
	s.do("PUT /v1/apps/shop/web", "\uFEFF"+`{"kind":"App","env":{"PORT":80,"Q":"a=b&c;%zz"},`+"\r\n"+`"balance":"LeastConn","health_check":{"interval":"500ms"}}`).
		is(200).has("balance", `"BALANCE_LEASTCONN"`).has("healthCheck.interval", `"0.500s"`).has("env.PORT", `"80"`)
	for _, id := range []string{"shop/web", "/shop/web", "%2Fshop%2Fweb", "shop%2fweb", "shop/web/"} {
		s.do("GET /v1/apps/"+id, "").is(200, "a=b&c;%zz").has("id", `"/shop/web"`)
	}
	stored := s.do("GET /v1/apps/shop/web", "")
	s.do("PUT /v1/apps/shop/web", stored.body).is(200).has("revision", stored.at("revision"))
	s.do("DELETE /v1/apps/%2Fshop%2Fweb", "").is(200).has("deleted", `["apps/shop/web"]`)
	s.do("GET /v1/apps/shop/web", "").is(404).has("code", "5")
}

func TestFiltersAndPages(t *testing.T) {
	s := start(t)
	s.do("PUT /v1/groups/edge", group).is(200)
	s.do("PUT /v1/apps/a", `{"labels":{"x":"1","y":"2"}}`).is(200)
	s.do("PUT /v1/apps/b", `{"labels":{"x":"1"}}`).is(200)
	s.do("PUT /v1/acls/mine", `{"app":"/b","hosts":["b.test"]}`).is(200)
	for _, origin := range []string{"default", "Default", "ORIGIN_DEFAULT", "3"} {
		s.do("GET /v1/acls?origin="+origin, "").is(200).has("acls.0.id", `"_default/edge/a"`).has("acls.1", "null")
	}
	s.do("GET /v1/apps?labels=x=1&labels=y", "").has("apps.0.id", `"/a"`).has("apps.1", "null")
	token := strings.Trim(s.do("GET /v1/apps?pageSize=1", "").has("apps.1", "null").at("nextPageToken"), `"`)
	s.do("GET /v1/apps?page_size=1&page_token="+token, "").has("apps.0.id", `"/b"`)
}

func TestValidateOnlyStoresNothing(t *testing.T) {
	s := start(t)
	const records = `{"records":[{"app":{"id":"/a"}}]}`
	for _, query := range []string{"?validate_only=true", "?validateOnly", "?validate_only=TRUE"} {
		s.do("PUT /v1/apps/a"+query, `{}`).is(200)
		s.do("POST /v1/records:apply"+query, records).is(200, "ACTION_CREATED")
		s.do("POST /v1/records:applyStream"+query, records).is(200, "ACTION_CREATED")
	}
	s.do("GET /v1/apps", "").has("apps", "[]")
}

func TestMistakesAreRefusedAndChangeNothing(t *testing.T) {
	s := start(t)
	s.do("PUT /v1/apps/a", `{}`).is(200)
	before := s.do("GET /v1/store", "").at("position")
	const part = `{"records":[{"app":{"id":"/b"}}]}` + "\n"
	for _, c := range []struct {
		request, body string
		status        int
		cause         string
	}{
		{"PUT /v1/apps/b?validated_only=true", `{}`, 400, "validated_only: unknown query parameter; PUT /v1/apps/{id} takes validate_only, create_only"},
		{"PUT /v1/apps/b?validate_only=yes", `{}`, 400, "neither true nor false"},
		{"PUT /v1/apps/b?validate_only=true&validateOnly=false", `{}`, 400, "more than once"},
		{"PUT /v1/apps/b?validate_only=true;x", `{}`, 400, "semicolon"},
		{"PUT /v1/apps/b?app.balance=random", `{}`, 400, "unknown query parameter"},
		{"POST /v1/records:apply?dry_run=true", part, 400, "dry_run: unknown"},
		{"GET /v1/apps/a?id=b", "", 400, "takes none"},
		{"GET /v1/acls?origin=defualt", "", 400, "origin: "},
		{"GET /v1/apps?page_size=many", "", 400, "page_size"},
		{"GET /v1/apps?id_prefix=%ff", "", 400, "not UTF-8"},
		{"GET /v1/apps/%ff", "", 400, "not UTF-8"},
		{"DELETE /v1/apps/a", `{"validateOnly":true}`, 400, "takes none"},
		{"PUT /v1/apps/a", "", 400, "empty"},
		{"PUT /v1/apps/b", `{"healthCheck":{"pth":"/"}}`, 400, "healthCheck.pth"},
		{"PUT /v1/apps/b", `{"balance":"fastest"}`, 400, "balance"},
		{"PUT /v1/apps/b", `id=b`, 400, "not JSON"},
		{"PUT /v1/apps/b", `[]`, 400, "not a JSON object"},
		{"PUT /v1/apps/b", `{} {}`, 400, "goes on"},
		{"PUT /v1/apps/b", `{"id":"/c"}`, 400, "/c"},
		{"PATCH /v1/apps/a?update_mask=balanse", `{}`, 400, "no field"},
		{"PATCH /v1/apps/a?update_mask=env.KEY", `{}`, 400, "replaced whole"},
		{"POST /v1/records:apply", part + part, 400, "goes on"},
		{"POST /v1/records:applyStream", part + `{"records":[{"app":`, 400, "not JSON"},
		{"POST /v1/records:applyStream", part + `{"recods":[]}`, 400, "part 2 of the body"},
		{"POST /v1/apps", `{"id":"/b"}`, 405, "does not take POST"},
		{"DELETE /v1/apps", "", 405, "does not take DELETE"},
		{"GET /v1/app", "", 404, "no route"},
	} {
		s.do(c.request, c.body).is(c.status, c.cause)
	}
	s.do("POST /v1/apps/a", "", "X-HTTP-Method-Override: DELETE").is(405)
	s.do("GET /v1/store", "").has("position", before)
}

func TestErrorsCarryTheirDetails(t *testing.T) {
	start(t).do("PUT /v1/tasks/t", `{"app":"/missing","host":"127.0.0.1","ports":[1]}`).is(400).
		has("details.0.@type", `"type.googleapis.com/rattan.types.v1.Findings"`).has("details.0.findings.0.code", `"APP_MISSING"`).
		has("details.1.@type", `"type.googleapis.com/google.rpc.BadRequest"`).has("details.1.fieldViolations.0.field", `"app"`)
}

func TestPatchChangesWhatTheBodyNames(t *testing.T) {
	s := start(t)
	s.do("PUT /v1/apps/a", `{"env":{"A":"1"},"labels":{"L":"1"},"balance":"uri","healthCheck":{"path":"/up","fall":5}}`).is(200)
	s.do("PATCH /v1/apps/a", `{"kind":"App","env":{"B.c":2},"healthCheck":{"interval":"1m","fall":0},"status":{"tasks":3}}`).is(200).
		has("env", `{"B.c":"2"}`).has("labels", `{"L":"1"}`).has("balance", `"BALANCE_URI"`).
		has("healthCheck.path", `"/up"`).has("healthCheck.interval", `"60s"`).has("healthCheck.fall", "0")
	s.do("PATCH /v1/apps/a?updateMask=healthCheck.path", `{"healthCheck":{"path":"/ok"},"balance":"random"}`).is(200).
		has("healthCheck.path", `"/ok"`).has("balance", `"BALANCE_URI"`)
	cleared := s.do("PATCH /v1/apps/a", `{"labels":{},"healthCheck":null}`).is(200).has("labels", "{}").has("healthCheck", "null").has("env", `{"B.c":"2"}`)
	s.do("PATCH /v1/apps/a", `{}`).is(200).has("revision", cleared.at("revision"))
	s.do("PATCH /v1/apps/a", cleared.body).is(200).has("revision", cleared.at("revision"))
}

func TestConditionalHeaders(t *testing.T) {
	s := start(t)
	created := s.do("PUT /v1/apps/a", `{}`, "If-None-Match: *").is(200)
	first := created.header.Get("ETag")
	created.has("etag", first)
	s.do("PUT /v1/apps/a", `{}`, "If-None-Match: *").is(412)
	second := s.do("PATCH /v1/apps/a", `{"balance":"uri"}`, "If-Match: "+first).is(200).header.Get("ETag")
	s.do("PUT /v1/apps/a", `{}`, "If-Match: "+first).is(412)
	s.do("PATCH /v1/apps/a", `{"balance":"random"}`, "If-Match: "+first).is(412)
	s.do("DELETE /v1/apps/a", "", "If-Match: "+first).is(412)
	s.do("PUT /v1/apps/a", `{"etag":`+first+`}`).is(409)
	s.do("PUT /v1/apps/a", `{"etag":`+first+`}`, "If-Match: "+second).is(400, "differs")
	s.do("PUT /v1/apps/a", `{}`, "If-Match: *").is(400, "one etag")
	s.do("POST /v1/records:apply", `{}`, "If-Match: "+second).is(400, "does not take")
	s.do("DELETE /v1/apps/a", "", "If-Match: W/"+second).is(200)
}

func TestVerbWinsOverID(t *testing.T) {
	s := start(t)
	s.do("PUT /v1/groups/edge", group).is(200)
	s.do("GET /v1/groups/edge:render", "").is(200, "haproxy.cfg", "127.0.0.1:8080")
	s.do("GET /v1/groups/other:render", "").is(404).has("error.code", "5")
}

func TestApplyStreamJoinsItsParts(t *testing.T) {
	s := start(t)
	s.do("POST /v1/records:applyStream", `{"records":[{"task":{"id":"t","app":"/a","host":"127.0.0.1","ports":[1]}}]}
		{"records":[{"app":{"id":"/a"}}]}`).is(200).has("result.results.1.record", `"tasks/t"`)
}

func TestWatchFlushesResumesAndEndsOnStop(t *testing.T) {
	s := start(t)
	response, err := http.Get(s.url + "/v1/records:watch")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got := response.Header.Get("Content-Type"); got != "application/x-ndjson" {
		t.Errorf("the content type is %q", got)
	}
	lines := bufio.NewReader(response.Body)
	lineWith := func(text string) reply {
		for {
			if line := must(lines.ReadString('\n'))(t); strings.Contains(line, text) {
				return reply{t: t, request: "watch", body: line}
			}
		}
	}
	lineWith("result").has("result.snapshot", "true")
	s.do("PUT /v1/apps/a", `{}`).is(200)
	change := lineWith(`"/a"`).has("result.records.0.app.id", `"/a"`)

	part := func(name string) string { return strings.Trim(change.at("result.position."+name), `"`) }
	resumed, err := http.Get(fmt.Sprintf("%s/v1/records:watch?after.store_id=%s&after.epoch=%s&after.revision=%s", s.url, part("storeId"), part("epoch"), part("revision")))
	if err != nil {
		t.Fatal(err)
	}
	defer resumed.Body.Close()
	reply{t: t, request: "resumed watch", body: must(bufio.NewReader(resumed.Body).ReadString('\n'))(t)}.has("result.snapshot", "false")

	s.stop()
	lineWith("error").has("error.code", "14").has("error.message", `"the gateway is stopping"`)
	if _, err := lines.ReadByte(); err != io.EOF {
		t.Errorf("the stream ends with %v", err)
	}
}

// echoRegistry answers PutApp with the app, whatever its size.
type echoRegistry struct {
	registryv1.UnimplementedRegistryServiceServer
}

func (echoRegistry) PutApp(_ context.Context, request *registryv1.PutAppRequest) (*registryv1.App, error) {
	return request.GetApp(), nil
}

func TestSizeLimits(t *testing.T) {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(serving.MaxRequestSize))
	registryv1.RegisterRegistryServiceServer(server, echoRegistry{})
	listener := must(serving.Listen(t.Context(), "127.0.0.1:0", false))(t)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn := must(grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	s := serve(t, conn, conn, conn)

	large := strings.Repeat("x", 5<<20)
	if got := s.do("PUT /v1/apps/a", `{"env":{"A":"`+large+`"}}`).is(200); len(got.body) < len(large) {
		t.Errorf("the reply has %d bytes", len(got.body))
	}
	// The refusal comes on the header alone, before the body is sent.
	raw := must(net.Dial("tcp", strings.TrimPrefix(s.url, "http://")))(t)
	defer raw.Close()
	fmt.Fprintf(raw, "PUT /v1/apps/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", 16<<20+1)
	if line := must(bufio.NewReader(raw).ReadString('\n'))(t); !strings.Contains(line, " 413 ") {
		t.Errorf("a body past the limit gets %q", line)
	}
}

func TestReadinessNamesTheServiceThatIsDown(t *testing.T) {
	s := start(t)
	s.stopRenderer()
	s.do("GET /readyz", "").is(503, "registry: ready\nrenderer: not ready: ", "validator: ready")
	s.do("GET /healthz", "").is(200, "ok")
	s.do("GET /v1/apps", "").is(200)
}

func TestEveryPathOfTheOpenAPIDocumentIsServedAndListed(t *testing.T) {
	s := start(t)
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(s.do("GET /openapi.json", "").has("info.title", `"Rattan"`).body), &document); err != nil {
		t.Fatal(err)
	}
	index, count := s.do("GET /v1", "").is(200), 0
	for path, operations := range document.Paths {
		for method := range operations {
			method = strings.ToUpper(method)
			count++
			index.is(200, fmt.Sprintf("%-7s %s ", method, path))
			// The refusal of a parameter names the route that matched.
			s.do(method+" "+strings.ReplaceAll(path, "{id}", "x")+"?unknown", "").is(400, method+" "+path+" takes")
		}
	}
	if listed := strings.Count(index.body, " /v1/"); listed != count || count == 0 {
		t.Errorf("the index has %d routes, and the document %d", listed, count)
	}
}
