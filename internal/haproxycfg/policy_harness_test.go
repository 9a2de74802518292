package haproxycfg_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// What "openssl passwd" makes of "old-secret" and "other-secret".
const (
	md5Crypt    = "$1$abcdefgh$t3uqHlHb09oMkUzYxS9d5."
	sha512Crypt = "$6$abcdefgh$QcJTZBTCnsgwhD1wEJFe2rvxTilYxW7QlP/fuxY8/tRoQ4.j0gEQd0bNHJsgod43XNffdLLkoesub1.NveBHA."
)

// addMirror adds an app whose task answers with the app's id and the request as it came. Go's own
// server would refuse or tidy some of them. Each "Reply" header becomes a header of the answer.
func (p *proxy) addMirror(id string) {
	socket := listen(p.t, "127.0.0.1")
	go func() {
		for {
			conn, err := socket.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				body, headers := id+" ", ""
				for in := bufio.NewScanner(conn); in.Scan() && in.Text() != ""; body += in.Text() + "\n" {
					if header, ok := strings.CutPrefix(in.Text(), "reply: "); ok {
						headers += header + "\r\n"
					}
				}
				if strings.Contains(body, "/large") {
					body += strings.Repeat("x", 100_000)
				}
				_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: %d\r\n%s\r\n%s", len(body), headers, body)
			}()
		}
	}()
	address, _ := routing.ParseBind(socket.Addr().String())
	p.add(&registryv1.App{Id: id}, &registryv1.Task{Id: "t", Host: "127.0.0.1", Ports: []uint32{uint32(address.Port())}})
}

// addAcls takes ACLs as JSON with single quotes, and hashes their passwords as the registry does.
func (p *proxy) addAcls(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		acl := &registryv1.Acl{}
		if err := protojson.Unmarshal([]byte(strings.NewReplacer(`\'`, "'", "'", `"`).Replace(text)), acl); err != nil {
			p.t.Fatal(err)
		}
		acl.Id = fmt.Sprint("acl", len(p.acls))
		for _, user := range acl.GetPolicy().GetBasicAuth().GetUsers() {
			if user.GetPassword() != "" {
				user.PasswordHash, user.Password = routing.HashPassword(user.GetPassword(), ""), ""
			}
		}
		p.acls = append(p.acls, acl)
	}
}

// answer is a response, and what the task that made it was sent.
type answer struct {
	status      int
	header      http.Header
	app, target string
	request     string
}

// String is the app and the target that it got, or else the status.
func (a answer) String() string {
	if a.status != http.StatusOK {
		return fmt.Sprint(a.status)
	}
	return a.app + " " + a.target
}

// send sends a request exactly as given, from an address on loopback. The line lacks the version.
func (p *proxy) send(t *testing.T, from, line, host string, headers ...string) answer {
	t.Helper()
	socket := p.sockets[0]
	if strings.Contains(from, ":") {
		socket = p.sockets[1]
	}
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", socket.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n", line, strings.Join(append([]string{"Host: " + host, "Connection: close"}, headers...), "\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	a := answer{status: response.StatusCode, header: response.Header, request: string(body)}
	if words := strings.SplitN(a.request, " ", 4); a.status == http.StatusOK {
		a.app, a.target = words[0], words[2]
	}
	return a
}

func (p *proxy) ask(t *testing.T, host, target string, headers ...string) answer {
	t.Helper()
	return p.send(t, "127.0.0.1", "GET "+target, host, headers...)
}

func login(name, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
