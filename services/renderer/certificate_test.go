package renderer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/certs/certstest"
)

func TestCertificatesRenderAlikeWhateverWasWrittenBeforeAndOnlyInTheirGroups(t *testing.T) {
	t.Parallel()
	p := startPlane(t,
		`{kind: ProxyGroup, id: default, listeners: [{name: https, bind: "127.0.0.1:8443", tls: true}]}`,
		`{kind: ProxyGroup, id: other, listeners: [{name: https, bind: "127.0.0.1:8443", tls: true}]}`,
		`{kind: ProxyGroup, id: plain, listeners: [{name: http, bind: "127.0.0.1:8080"}]}`)
	r, random := p.startRenderer(), rand.New(rand.NewPCG(1, 2))
	hosts := []string{"a.test", "b.test", "*.test", "c.example"}
	for step := range 60 {
		spec := certstest.Spec{Hosts: []string{hosts[random.IntN(4)], hosts[random.IntN(4)]}, Life: time.Duration(1+random.IntN(3)) * certstest.Day}
		if random.IntN(3) == 0 {
			spec.Key = certstest.RSAKey()
		}
		if id := fmt.Sprint("team/c", random.IntN(6)); random.IntN(4) == 0 {
			p.Remove("certificates/" + id)
		} else {
			p.Put(certstest.Issue(spec).Manifest(id, "groups: [default, plain]"))
		}
		if files := r.files("default"); step%6 == 5 && !maps.Equal(files, p.startRenderer().files("default")) {
			t.Fatalf("after step %d a new renderer differs from %v", step, files)
		}
	}
	if shown := fmt.Sprint(r.files("default")); strings.Contains(shown, "PRIVATE KEY") || !strings.Contains(shown, "# certificates/team/c") {
		t.Errorf("the group's files are shown as %s", shown)
	}
	if shown := fmt.Sprint(r.files("other"), r.files("plain")); strings.Contains(shown, "certificates/") {
		t.Errorf("other groups have %s", shown)
	}
}
