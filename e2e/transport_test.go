package e2e_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/certs/certstest"
)

func listenAsTask(t *testing.T) (net.Listener, int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener, int(netip.MustParseAddrPort(listener.Addr().String()).Port())
}

// startTLSTask answers with the protocol and the name that it was asked for.
func startTLSTask(t *testing.T, certificate *certstest.Issued) int {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto, " ", r.TLS.ServerName) }))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Pair()}, NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return int(netip.MustParseAddrPort(server.Listener.Addr().String()).Port())
}

func startH2CTask(t *testing.T) int {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }))
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return int(netip.MustParseAddrPort(server.Listener.Addr().String()).Port())
}

// startRawTask serves each connection by a function.
func startRawTask(t *testing.T, serve func(*bufio.Reader, io.Writer)) int {
	listener, port := listenAsTask(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(bufio.NewReader(conn), conn)
			}()
		}
	}()
	return port
}

// tellClient requires the PROXY protocol, and answers with its version, its client and the forwarded headers.
func tellClient(in *bufio.Reader, out io.Writer) {
	var told string
	switch start, _ := in.Peek(16); {
	case len(start) < 16:
		return
	case string(start[:6]) == "PROXY ":
		line, _ := in.ReadString('\n')
		told = "v1 " + append(strings.Fields(line), "")[2]
	case string(start[7:11]) == "QUIT":
		header := make([]byte, 16+int(start[15]), 300)
		_, _ = io.ReadFull(in, header)
		told = "v2 " + net.IP(header[16:20]).String()
	default:
		return
	}
	request, err := http.ReadRequest(in)
	if err != nil {
		return
	}
	for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Forwarded-Host", "Forwarded", "X-Real-Ip"} {
		told += "|" + strings.Join(request.Header.Values(name), ", ")
	}
	fmt.Fprintf(out, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(told), told)
}

func echoWebSocket(in *bufio.Reader, out io.Writer) {
	// The key and its answer are those of RFC 6455's example.
	if request, err := http.ReadRequest(in); err == nil && request.Header.Get("Upgrade") == "websocket" {
		fmt.Fprint(out, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n")
		_, _ = io.Copy(out, in)
	}
}

func dialFrom(t *testing.T, source, address string) net.Conn {
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}).Dial("tcp", address)
	if errors.Is(err, syscall.ECONNRESET) {
		// A proxy can reject a client before Dial has returned. That is no answer, as it is a moment later.
		conn, _ = net.Pipe()
		err = conn.Close()
	}
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func askOn(conn net.Conn, host, headers string) string {
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s.example.com\r\n%s\r\n", host, headers)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "no answer"
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func appWithPort(name, port, check string, taskPort int) string {
	return fmt.Sprintf("{kind: App, id: /%s, env: {SUBDOMAIN: %[1]s}, ports: [%s], %s}\n---\n%s", name, port, check, task(name, name, taskPort))
}

func TestTasksAreSpokenToAsTheirPortsSayAndToldWhoTheClientIs(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t, harness.Options{Binary: binary})
	behind, proxied := e.IP+":18081", e.IP+":18082"
	listeners := fmt.Sprintf(`{name: behind, bind: %q, trustedProxies: [127.0.9.0/24]}, {name: proxied, bind: %q, tls: true, proxyProtocol: true, trustedProxies: [127.0.9.1]}`, behind, proxied)
	e.Apply(e.group(listeners), e.issue("wild", "*.example.com").Manifest("wild"),
		// HAProxy pauses a second between retries, and changing those takes a reload.
		"{kind: App, id: /other-ca, retries: 0}", "{kind: App, id: /other-name, retries: 0}", "{kind: App, id: /system, retries: 0}")
	e.AwaitLive()
	worker := e.HAProxy.Worker()

	inner, stranger := e.issue("inner", "task.test"), certstest.For("stranger", "task.test")
	innerPort, strangerPort, tellerPort := startTLSTask(t, inner), startTLSTask(t, stranger), startRawTask(t, tellClient)
	healths := health.NewServer()
	startGRPC := func(with credentials.TransportCredentials) int {
		listener, port := listenAsTask(t)
		server := grpc.NewServer(grpc.Creds(with))
		healthv1.RegisterHealthServer(server, healths)
		t.Cleanup(server.Stop)
		go func() { _ = server.Serve(listener) }()
		return port
	}
	// The interval is also the most that a check may take, and the first check does not wait for it.
	const httpCheck, tcpCheck = "healthCheck: {path: /, interval: 1m}", "healthCheck: {protocol: tcp, interval: 1m}"
	const checkOn = "healthCheck: {protocol: %s, portNumber: %d, interval: 1m}"
	grpcPort, grpcsPort := startGRPC(insecure.NewCredentials()), startGRPC(credentials.NewServerTLSFromCert(new(inner.Pair())))
	verified := fmt.Sprintf("tls: {serverName: task.test, ca: %q}", e.root.PEM())
	e.Apply(
		appWithPort("tls", "{"+verified+"}", "healthCheck: {protocol: https, interval: 1m}", innerPort),
		appWithPort("h2", "{protocol: http2, "+verified+"}", httpCheck, innerPort),
		appWithPort("nameless", fmt.Sprintf("{tls: {ca: %q}}", stranger.PEM()), "", strangerPort),
		appWithPort("unverified", "{tls: {insecureSkipVerify: true}}", httpCheck, strangerPort),
		appWithPort("other-ca", "{"+verified+"}", "retries: 0", strangerPort),
		appWithPort("other-name", "{"+strings.Replace(verified, "task.test", "other.test", 1)+"}", "retries: 0", innerPort),
		appWithPort("system", "{tls: {serverName: task.test}}", "retries: 0", innerPort),
		appWithPort("h2c", "{protocol: http2}", httpCheck, startH2CTask(t)),
		appWithPort("grpc", "{protocol: grpc}", fmt.Sprintf(checkOn, "http", harness.StartOrigin(t, "well")), grpcPort),
		appWithPort("grpcs", "{protocol: grpc, "+verified+"}", tcpCheck, grpcsPort),
		appWithPort("tcp-checked", "{protocol: grpc}", tcpCheck, grpcPort),
		appWithPort("https-checked", "{protocol: grpc}", fmt.Sprintf(checkOn, "https", innerPort), grpcPort),
		appWithPort("both-tls", "{protocol: grpc, "+verified+"}", fmt.Sprintf(checkOn, "https", innerPort), grpcsPort),
		appWithPort("v1", "{proxyProtocol: v1}", httpCheck, tellerPort),
		appWithPort("v2", "{proxyProtocol: v2}", httpCheck, tellerPort),
		`{kind: App, id: /idle, ports: [{tls: {ca: `+fmt.Sprintf("%q", e.issuer.PEM())+`}}]}`,
		appWithPort("socket", "", "", startRawTask(t, echoWebSocket)),
	)
	same(t, "the worker", e.HAProxy.Worker(), worker)

	speaks := func(t *testing.T) {
		for name, want := range map[string]string{
			"tls": "HTTP/1.1 task.test", "h2": "HTTP/2.0 task.test", "nameless": "HTTP/1.1 ", "unverified": "HTTP/1.1 ", "h2c": "HTTP/2.0",
			"other-ca": "503", "other-name": "503", "system": "503",
		} {
			harness.Check(t, e.Answers(want, name+".example.com", "/"))
		}
		harness.Eventually(t, func() error {
			if stats := e.HAProxy.Ask("show stat -1 4 -1"); strings.Count(stats, ",L7OK,") != 9 || strings.Count(stats, ",L4OK,") != 1 || strings.Count(stats, ",L6OK,") != 1 {
				return fmt.Errorf("not every check has passed:\n%s", stats)
			}
			return nil
		})
	}
	t.Run("TLS and HTTP2", speaks)

	socket := tls.Client(dialFrom(t, "127.0.0.1", e.secure), e.verifying("socket.example.com"))
	fmt.Fprint(socket, "GET / HTTP/1.1\r\nHost: socket.example.com\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n")
	frames := bufio.NewReader(socket)
	upgrade, err := http.ReadResponse(frames, nil)
	harness.Check(t, err)
	defer upgrade.Body.Close()
	same(t, "the answer to an upgrade", upgrade.StatusCode, http.StatusSwitchingProtocols)

	t.Run("gRPC", func(t *testing.T) {
		for address, with := range map[string]credentials.TransportCredentials{e.Proxy: insecure.NewCredentials(), e.secure: credentials.NewTLS(e.verifying(""))} {
			for _, name := range []string{"grpc", "grpcs"} {
				conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(with), grpc.WithAuthority(name+".example.com"))
				harness.Check(t, err)
				t.Cleanup(func() { conn.Close() })
				client, request := healthv1.NewHealthClient(conn), &healthv1.HealthCheckRequest{Service: address + name}
				_, err = client.Check(t.Context(), request)
				same(t, "the code in the trailers", status.Code(err), codes.NotFound)
				stream, err := client.Watch(t.Context(), request)
				harness.Check(t, err)
				for _, want := range []healthv1.HealthCheckResponse_ServingStatus{healthv1.HealthCheckResponse_SERVICE_UNKNOWN, healthv1.HealthCheckResponse_SERVING} {
					message, err := stream.Recv()
					harness.Check(t, err)
					same(t, "a streamed message", message.GetStatus(), want)
					healths.SetServingStatus(request.GetService(), healthv1.HealthCheckResponse_SERVING)
				}
			}
		}
	})

	t.Run("the client's address", func(t *testing.T) {
		const claims = "X-Forwarded-For: 127.0.1.1, 127.0.2.2, 127.0.9.7\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: h\r\nForwarded: for=f\r\nX-Real-IP: r\r\n"
		throughProxy := func(source string) net.Conn {
			conn := dialFrom(t, source, proxied)
			fmt.Fprint(conn, "PROXY TCP4 127.0.3.3 127.0.0.1 5555 443\r\n")
			return tls.Client(conn, e.verifying("v2.example.com"))
		}
		same(t, "a stranger", askOn(dialFrom(t, "127.0.9.1", e.Proxy), "v1", claims), "v1 127.0.9.1|127.0.9.1|http|18080|||")
		same(t, "a stranger where others are trusted", askOn(dialFrom(t, "127.0.8.1", behind), "v2", claims), "v2 127.0.8.1|127.0.8.1|http|18081|||")
		same(t, "a trusted proxy", askOn(dialFrom(t, "127.0.9.1", behind), "v1", claims), "v1 127.0.2.2|127.0.1.1, 127.0.2.2, 127.0.9.7, 127.0.9.1|https||h|for=f|r")
		same(t, "one that claims nothing", askOn(dialFrom(t, "127.0.9.1", behind), "v1", ""), "v1 127.0.9.1|127.0.9.1|http|18081|||")
		same(t, "the PROXY protocol", askOn(throughProxy("127.0.9.1"), "v2", claims), "v2 127.0.3.3|127.0.3.3|https|443|||")
		same(t, "the same from a stranger", askOn(throughProxy("127.0.8.1"), "v2", ""), "no answer")
	})

	e.Agent.Restart()
	e.AwaitLive()
	same(t, "the worker after the agent was killed", e.HAProxy.Worker(), worker)
	e.Apply(
		appWithPort("tcp-v2", "{tcp: {port: 18090}, proxyProtocol: v2}", "", tellerPort),
		appWithPort("tcp-tls", "{tcp: {port: 18091}, "+verified+"}", "", innerPort),
	)
	same(t, "the PROXY protocol on a TCP port", askOn(dialFrom(t, "127.0.8.1", e.IP+":18090"), "any", ""), "v2 127.0.8.1||||||")
	same(t, "TLS behind a TCP port", askOn(dialFrom(t, "127.0.8.1", e.IP+":18091"), "any", ""), "HTTP/1.1 task.test")
	same(t, "whether new TCP ports have reloaded", e.HAProxy.Worker() != worker, true)
	t.Run("the same from the files", speaks)
	fmt.Fprint(socket, "after a reload\n")
	echo, _ := frames.ReadString('\n')
	same(t, "the WebSocket's echo", echo, "after a reload\n")
	same(t, "whether the agent found something to repair", strings.Contains(e.Agent.Output(), "repairing"), false)
}
