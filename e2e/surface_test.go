package e2e_test

import (
	"errors"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

func TestEachServiceHasReflectionAndHealth(t *testing.T) {
	inBothShapes(t, func(t *testing.T, options harness.Options) {
		c := harness.StartCluster(t, options)
		for service, address := range map[string]string{
			"rattan.registry.v1.RegistryService": c.Registry, "rattan.renderer.v1.RendererService": c.Renderer, "rattan.validator.v1.ValidatorService": c.Validator,
		} {
			contains(t, grpcurl(t, address, "describe", service), "rpc ")
			contains(t, grpcurl(t, "-d", `{"service": "`+service+`"}`, address, "grpc.health.v1.Health/Check"), `"SERVING"`)
		}
		for _, path := range []string{"/healthz", "/openapi.json", "/v1/apps", "/v1/tasks", "/v1/acls", "/v1/groups", "/v1/agents"} {
			harness.Check(t, c.REST(http.MethodGet, path, "", nil))
		}
	})
}

func TestDevPrintsACurlThatWorksAndLeavesNothingRunning(t *testing.T) { tryDev(t, binary) }

func tryDev(t *testing.T, binary string) {
	ip := harness.OwnIP()
	dev := harness.Start(t, "dev", binary, "dev", "--grpc", ip+":17400", "--http", ip+":17401", "--proxy", ip+":18080")
	var curl string
	harness.Eventually(t, func() error {
		if curl = regexp.MustCompile(`curl .*`).FindString(dev.Output()); curl == "" {
			return errors.New("no curl was printed")
		}
		return nil
	})
	run := func() (string, error) {
		output, err := exec.CommandContext(t.Context(), "sh", "-c", strings.Replace(curl, "curl", "curl --fail --noproxy '*'", 1)).CombinedOutput()
		return string(output), err
	}
	if output, err := run(); err != nil || !strings.Contains(curl, ip+":18080") {
		t.Errorf("%s: %v\n%s", curl, err, output)
	}
	harness.Check(t, dev.Stop(syscall.SIGINT))
	if _, err := run(); err == nil {
		t.Error("the proxy still answers")
	}
}
