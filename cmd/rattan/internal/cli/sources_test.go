package cli_test

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/serving"
	"github.com/rattan-dev/rattan/services/registry"
)

// idleRegistry answers reads and follows no source, so none of their addresses is dialled.
type idleRegistry struct{ *registry.Service }

func (idleRegistry) Run(ctx context.Context, ready func()) error {
	ready()
	<-ctx.Done()
	return nil
}

func TestASourceWithoutTLSIsLoggedAndInTheStatus(t *testing.T) {
	t.Parallel()
	var logged lockedText
	log := slog.New(slog.NewTextHandler(&logged, nil))
	service := registrytest.Must(registry.New(registry.Config{
		DataDir: t.TempDir(), Log: log,
		Marathon: &registry.MarathonConfig{Endpoints: []string{"http://ops:hunter2@marathon.test:8080", "https://safe.test"}},
		Nomad:    &registry.NomadConfig{CatalogConfig: registry.CatalogConfig{Endpoints: []string{"http://127.0.0.1:1", "http://nomad.test"}, Token: "hunter2"}},
		Consul:   &registry.ConsulConfig{CatalogConfig: registry.CatalogConfig{Endpoints: []string{"http://consul.test"}}},
	}, nil))(t)
	listener, done := registrytest.Must(serving.Listen(t.Context(), anyPort, false))(t), make(chan error, 1)
	go func() { done <- serving.Serve(t.Context(), log, []net.Listener{listener}, idleRegistry{service}) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})

	status := run(t, "", "status", "--server", listener.Addr().String()).expect(t, 0, "SOURCE_UNENCRYPTED").stdout.String()
	for where, text := range map[string]string{"the log": logged.String(), "the status": status} {
		for _, want := range []string{
			"http://marathon.test:8080 has no TLS, so whoever is on that network can read the password",
			"http://nomad.test has no TLS, so whoever is on that network can read the token",
			"http://consul.test has no TLS, so whoever is on that network can forge",
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q:\n%s", where, want, text)
			}
		}
		if strings.Count(text, "has no TLS") != 3 || strings.Contains(text, "hunter2") {
			t.Errorf("%s must warn of three addresses, and show no credential:\n%s", where, text)
		}
	}
}
