package explain

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/registrytest"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

const conditions = `{ hdr(host) -i a.test B.test }
{ hdr(host) a.test }
{ hdr_dom(host) -i .Test. }
{ hdr_dom(host) a.test }
{ hdr_beg(host) -i a. }
{ hdr_end(host) :81 }
{ hdr_sub(x-a) "b c" }
{ hdr_reg(x-a) -i ^[A-B]$ }
{ hdr(X-a) -m found }
{ hdr(x-a) b }
{ hdr(x-a) -m beg -- -b }
{ req.hdr(x-a),lower -m str b }
{ req.hdr(x-a),upper -m end C }
{ req.fhdr(x-a) -m sub , }
{ req.fhdr(x-a) a,\ b }
{ hdr(connection) -i close upgrade }
{ hdr(content-length) 0 }
{ path /a /a/b }
{ path -i /A }
{ path_beg /a/ }
{ path_end .json }
{ path_dir b }
{ path_dir /a/b/ }
{ path_sub %20 }
{ path_reg ^/[ab]{1,2}/.*\.json$ }
{ path_reg '/(?:a|b)\b' }
{ path_beg -m end b }
{ base_beg a.test/a }
{ url_sub k=1 }
{ url_dir b }
{ query -m found }
{ query k=1 }
{ urlp(k) 1 }
{ url_param(k) -m found }
{ urlp_beg(K) -i x }
{ cook(k) 1 }
{ req.cook(k) -m found }
{ cook_sub(k) -i x }
{ method POST PURGE }
{ method GET }
{ src 127.0.0.2 127.0.1.0/24 }
{ src ::/0 }
{ src fd00::/8 }
! { ssl_fc } { path_beg /a }
{ always_false } || { path_beg /b } !{ method GET } or { hdr(x-a) a }
unless { always_true } { path_beg /a }`

// startJudge starts an HAProxy that answers with a digit for each condition.
func startJudge(t *testing.T) string {
	listener := registrytest.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer listener.Close()
	config, answer := "frontend f\n mode http\n timeout client 1m\n bind fd@3\n", ""
	for i, condition := range strings.Split(conditions, "\n") {
		if !strings.HasPrefix(condition, "unless") {
			condition = "if " + condition
		}
		config += fmt.Sprintf(" http-request set-var(txn.c%d) int(1) %s\n", i, condition)
		answer += fmt.Sprintf("%%[var(txn.c%d,0)]", i)
	}
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	if err := os.WriteFile(path, []byte(config+" http-request return content-type text/plain lf-string "+answer+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	judge := exec.CommandContext(t.Context(), registrytest.Must(haproxyexec.Find(""))(t), "-db", "-n", "100", "-f", path)
	socket := registrytest.Must(listener.File())(t)
	defer socket.Close()
	judge.ExtraFiles, judge.Stderr = []*os.File{socket}, t.Output()
	if err := judge.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = judge.Wait() })
	return listener.Addr().String()
}

func judged(t *testing.T, address string, r *request) (status int, answer string) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: r.client.AsSlice()}}
	conn := registrytest.Must(dialer.Dial("tcp", address))(t)
	defer conn.Close()
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\n", r.method, r.target)
	_ = r.headers.Write(conn) // A failure shows in the answer.
	fmt.Fprint(conn, "\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(registrytest.Must(io.ReadAll(response.Body))(t))
}

func TestWhatIsEvaluatedIsEvaluatedAsHAProxyDoes(t *testing.T) {
	address, random := startJudge(t), rand.New(rand.NewPCG(9, 1))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	seen := map[string]map[truth]bool{}
	for range 600 {
		asked := &rendererv1.ExplainRequest{
			Method: pick("GET", "GET", "POST", "PURGE"), Client: pick("127.0.0.1", "127.0.0.2", "127.0.1.9"),
			Url: pick("a.test", "A.test", "b.test:80", "b.test:81", "x.a.test", "aa.test.", "atest") + pick("", "/a", "/A", "/b", "/ab", "/a%20") + pick("", "/", "/b", "/b/x.json", "//b") +
				pick("", "", "?", "?k=1", "?kk=1&k=2&k=1", "?k", "?k=", "?K=Xy", "?a=1;k=1", "?a=?k=1", "?b"),
		}
		for range random.IntN(3) {
			asked.Headers = append(asked.Headers, pick("X-A: a", "x-a: B", "x-a: a, b", "x-a: a ,b c", "x-a:", "x-a: a,", `x-a: "a,b"`, "x-a: -b",
				"Connection: close", "Connection: Upgrade", "Content-Length: 0", "Transfer-Encoding: chunked",
				"Cookie: k=1", "Cookie: a=k; k=X1", "Cookie: kk=1;k=", "Cookie: K=1", "Cookie: a=1, k=1", "Cookie: k", "Cookie: k = 1", "Cookie: a=k=1;;k=2"))
		}
		r := registrytest.Must(parseRequest(asked))(t)
		if r.flaw() != "" {
			continue
		}
		_, answer := judged(t, address, r)
		for i, condition := range strings.Split(conditions, "\n") {
			got := r.meets(condition)
			if got != maybe && got != truthOf(answer[i] == '1') {
				t.Fatalf("%s is %c for HAProxy, and not here, on %v", condition, answer[i], r)
			}
			if seen[condition] == nil {
				seen[condition] = map[truth]bool{}
			}
			seen[condition][got] = true
		}
	}
	for condition, results := range seen {
		if constant := strings.Contains(condition, "::/"); !constant && (!results[yes] || !results[no]) || !results[yes] && !results[no] {
			t.Errorf("%s has only been %v", condition, results)
		}
	}
}

func TestWhatCannotBeEvaluatedIsMaybe(t *testing.T) {
	r := registrytest.Must(parseRequest(&rendererv1.ExplainRequest{Url: "a.test/a", Headers: []string{"x: é"}}))(t)
	for _, condition := range []string{
		"src 10.0.0.0/8", "rand(2) eq 0", "path_len 2", "path -m len 2", "path_beg,lower /a", "hdr(host,1) a.test", "path,url_dec /a", "path_reg a++", "path_reg a{,2}",
		"hdr_reg(x) ^.$", "path -f list", "method -i get", "METH_GET", "TRUE || { path /b }", "{ path /a } !{ path", `path "$HOME"`, "( { path /b } || { rand 0 } ) { path /a }",
	} {
		if got := r.meets(condition); got != maybe {
			t.Errorf("%s is %d", condition, got)
		}
	}
	if r.meets("( { path /b } || { path /c } ) { rand 0 }") != no || r.meets("!( { path /b } || { path /c } ) || { rand 0 }") != yes {
		t.Error("a term that does not matter has made a condition uncertain")
	}
}

func FuzzRequest(f *testing.F) {
	for i, condition := range strings.Split(conditions, "\n") {
		f.Add(fmt.Sprintf("https://u:p@a.test:%d/a?k=1#x", i+1), "x-a: b", condition)
	}
	f.Fuzz(func(t *testing.T, url, header, condition string) {
		r, err := parseRequest(&rendererv1.ExplainRequest{Url: url, Headers: []string{header}})
		if err != nil {
			return
		}
		if !strings.HasPrefix(r.target, "/") || strings.ContainsAny(r.target, " #\r\n") || len(r.headers["Host"]) != 1 {
			t.Errorf("%q is read as %v", url, r)
		}
		if got := r.meets(condition); got < no || got > yes {
			t.Errorf("%q is %d", condition, got)
		}
	})
}
