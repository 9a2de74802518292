package e2e_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// acl may clash with another, or be at odds with itself, and is then refused.
func (d dice) acl() string {
	app := func() string { return d.pick("/a", "/a", "/b", "/b", "/c", "/down", "/empty") }
	return fmt.Sprintf(`{%s, "hosts": [%s], "paths": [%s], "listeners": [%s]%s, "policy": {%s}}`,
		d.pick(`"app": "`+app()+`"`, `"app": "`+app()+`"`, `"split": [{"app": "`+app()+`", "weight": 1}, {"app": "`+app()+`", "weight": 3}]`),
		d.pick(`"x.test"`, `"x.test"`, `"y.test", "w.x.test"`, `"*.x.test"`, `"*.test"`, `"a.example.com"`, ``),
		d.pick(``, `"/p"`, `"/p"`, `"/p/q"`, `"/q", "/P"`), d.pick(``, ``, ``, `"http"`, `"inner", "https"`),
		d.pick(``, ``, ``, fmt.Sprintf(`, "priority": %d, "expression": %q`, d.IntN(3),
			d.pick("hdr(x-beta) -m found", "method POST", "src 127.0.0.2", "urlp(v) 2", "cook(v) 2", "req.hdr(x-forwarded-proto) https", "hdr_cnt(x-beta) gt 1"))),
		d.pick(``, ``, ``, `"allowSources": ["127.0.0.2", "192.0.2.0/23"]`, `"redirectToHttps": true`, `"rewrite": {"to": "/p"}`, `"rewrite": {}`,
			`"basicAuth": {"users": [{"name": "u", "password": "p"}]}`, `"rateLimit": {"requests": 100000}, "rewrite": {"to": "/v1/"}`))
}

func (d dice) request() *rendererv1.ExplainRequest {
	r := &rendererv1.ExplainRequest{Listener: d.pick("http", "http", "inner", "https"), Method: d.pick("GET", "GET", "POST"), Client: d.pick("127.0.0.1", "127.0.0.2", "127.0.1.1")}
	r.Url = d.pick("x.test", "x.test", "X.Test.:80", "y.test", "w.x.test", "v.x.test", "u.v.x.test", "a.example.com", "c.example.com", "other") +
		d.pick("/", "/p", "/p", "/p/", "/p/q", "/p/q/r", "/q", "/P/q", "/pq", "/q/p", "//p", "/%70/q", "/q/../p", "/p;x/q") + d.pick("", "", "", "?v=2", "?v=1")
	if r.GetListener() == "https" {
		r.Url = "https://" + r.GetUrl()
	}
	for _, header := range []string{
		"X-Beta: 1", "Cookie: v=2", "Authorization: Basic " + d.pick("dTpw", "dTpw", "djpw"), "X-Forwarded-Proto: https",
		"X-Forwarded-For: " + d.pick("192.0.3.1", "192.0.4.1", "127.0.0.2, 127.0.1.7", "192.0.2.1, 127.0.0.1"),
	} {
		if d.IntN(4) == 0 {
			r.Headers = append(r.Headers, header)
		}
	}
	return r
}

// sendAsExplained returns the status, and the body of a 200 or the location of a redirect.
func sendAsExplained(t *testing.T, address string, r *rendererv1.ExplainRequest) (int32, string) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(r.GetClient())}}
	conn, err := dialer.Dial("tcp", address)
	harness.Check(t, err)
	defer conn.Close()
	url, secure := strings.CutPrefix(r.GetUrl(), "https://")
	if secure {
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	host, target, _ := strings.Cut(url, "/")
	fmt.Fprint(conn, strings.Join(slices.Concat([]string{r.GetMethod() + " /" + target + " HTTP/1.1", "Host: " + host}, r.GetHeaders(), []string{"", ""}), "\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	harness.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	if response.StatusCode != http.StatusOK {
		return int32(response.StatusCode), response.Header.Get("Location")
	}
	return 0, string(body)
}

// predicted returns each answer that an explanation allows.
func predicted(r *rendererv1.ExplainRequest, e *rendererv1.Explanation) (answers []string) {
	if e.GetOutcome() != rendererv1.Explanation_OUTCOME_FORWARDED {
		return []string{e.GetLocation()}
	}
	_, query, _ := strings.Cut(r.GetUrl(), "?")
	for _, to := range e.GetDestinations() {
		if to.GetShare() > 0 {
			answers = append(answers, strings.TrimSuffix(to.GetApp()+" "+e.GetPath()+"?"+query, "?"))
		}
	}
	return answers
}

func TestExplainAgreesWithHAProxyOnRandomRequests(t *testing.T) {
	t.Parallel()
	edge := startTLSEdge(t, harness.Options{Binary: binary})
	addresses := map[string]string{"http": edge.Proxy, "https": edge.secure, "inner": edge.IP + ":18081"}
	manifests := []string{
		edge.group(fmt.Sprintf("{name: inner, bind: %q, trustedProxies: [127.0.1.0/24]}", addresses["inner"])), edge.issue("x", "x.test").Manifest("x"),
		app("empty"), `{kind: App, id: /down, healthCheck: {interval: 0.1s, fall: 1}}`, task("down", "down", 1),
	}
	for _, name := range []string{"a", "b", "c"} {
		origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "/%s %s", name, r.RequestURI) }))
		t.Cleanup(origin.Close)
		manifests = append(manifests, app(name), task(name, name, origin.Listener.Addr().(*net.TCPAddr).Port))
	}
	edge.Apply(manifests...)
	renderer, random := rendererv1.NewRendererServiceClient(edge.Dial(edge.Renderer)), dice{rand.New(rand.NewPCG(*seed, 9))}
	explain := func(r *rendererv1.ExplainRequest) *rendererv1.Explanation {
		response, err := renderer.Explain(t.Context(), r)
		harness.Check(t, err)
		return response.GetExplanations()[0]
	}
	statuses, checked := map[int32]int{}, 0
	for range 4 {
		for i := range 16 {
			_ = edge.REST(http.MethodPut, fmt.Sprint("/v1/acls/r", i), random.acl(), nil)
		}
		edge.Put("acls/down", `{"app": "/down", "hosts": ["down"], "priority": 9, "expression": "always_true"}`)
		edge.AwaitLive()
		harness.Eventually(t, func() error {
			if e := explain(&rendererv1.ExplainRequest{Url: "down"}); e.GetDestinations()[0].GetTasks()[0].GetDown() == 0 {
				return fmt.Errorf("the task is not down yet: %v", e)
			}
			return nil
		})
		for goal, tries := checked+250, 0; checked < goal; tries++ {
			if tries == 500 {
				t.Fatalf("only %d of %d answers were certain", checked+250-goal, tries)
			}
			r := random.request()
			e := explain(r)
			// Passwords are right, limits are never reached, and the tasks that have no check do answer.
			if slices.ContainsFunc(e.GetUncertainties(), func(doubt string) bool {
				return !strings.Contains(doubt, "gets 401") && !strings.Contains(doubt, "answers 429") && !strings.Contains(doubt, "a healthCheck")
			}) {
				continue
			}
			status, answer := sendAsExplained(t, addresses[r.GetListener()], r)
			if status != e.GetStatus() || !slices.Contains(predicted(r, e), answer) {
				t.Fatalf("HAProxy answers %d %q to %v\nand the explanation is %v\nwith the routes\n%s", status, answer, r, e, edge.CLI("", "get", "routes"))
			}
			statuses[status]++
			checked++
		}
	}
	if t.Log(statuses); len(statuses) < 7 || statuses[0] < 100 {
		t.Error("the requests do not end in enough ways")
	}
}
