package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/certs/certstest"
)

func checkHTTPSExample(e *exampleRun) {
	same(e.T, "the redirect", e.want("301", 8442, "GET store.example.com/cart?a=1").Get("Location"), "https://store.example.com:8443/cart?a=1")
	issued, file := certstest.For("store", "store.example.com"), filepath.Join(e.TempDir(), "store.pem")
	harness.Check(e, os.WriteFile(file, []byte(issued.PEM()+issued.KeyPEM()), 0o600))
	e.cli("", "import", "certificate", "store", file, "--groups", "secure", "--wait")
	defer e.cli("", "delete", "certificate", "store")
	config := &tls.Config{ServerName: "store.example.com", RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(issued.Certificate)
	same(e.T, "the answer over TLS", askOn(tls.Client(dialFrom(e.T, "127.0.0.1", e.at(8443)), config), "store", ""), "store-1")
}

func serveGRPCExample(e *exampleRun) {
	server, listener := grpc.NewServer(), e.listen(9051)
	healthv1.RegisterHealthServer(server, health.NewServer())
	e.Cleanup(server.Stop)
	go func() { _ = server.Serve(listener) }()
}

func checkGRPCExample(e *exampleRun) {
	conn, err := grpc.NewClient(e.at(8450), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithAuthority("rpc.example.com"))
	harness.Check(e, err)
	defer conn.Close()
	answer, err := healthv1.NewHealthClient(conn).Check(e.Context(), &healthv1.HealthCheckRequest{})
	harness.Check(e, err)
	same(e.T, "the answer", answer.GetStatus(), healthv1.HealthCheckResponse_SERVING)
}
