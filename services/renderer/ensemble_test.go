package renderer_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

func TestOnlyAgentsAreSentAnEnsemblesCredentials(t *testing.T) {
	const password = "hunter-two"
	p := startPlane(t, defaultGroup)
	r := p.startRenderer()
	r.files("default") // From here on it is watching, and has needed no credentials.
	applied := p.Put(`{kind: Ensemble, id: main, members: [{id: 1, addresses: [a]}, {id: 2, addresses: [b]}, {id: 3, addresses: [c]}], settings: {ssl.keyStore.password: ` + password + `}}`)

	stream := registrytest.Must(r.Subscribe(t.Context()))(t)
	hello := &rendererv1.Hello{AgentId: "member-1", Target: "ensembles/main"}
	if err := stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Hello{Hello: hello}}); err != nil {
		t.Fatal(err)
	}
	sent := map[string]*typesv1.Section{}
	for len(sent) == 0 {
		for _, s := range registrytest.Must(stream.Recv())(t).GetUpdate().GetSections() {
			sent[s.GetFile()] = s
		}
	}
	secret := sent["secret"].GetText()
	if len(secret) < 32 || !strings.Contains(sent["1/zoo.cfg"].GetText(), "ssl.keyStore.password="+password+"\n") {
		t.Fatalf("the agent is sent %v", sent)
	}

	hold := &registryv1.Hold{Target: "ensembles/other", Key: "1/zoo.cfg", Record: "ensembles/other", LastGood: sent["1/zoo.cfg"]}
	preview := registrytest.Must(r.RenderEnsemble(t.Context(), &rendererv1.RenderEnsembleRequest{Id: "main"}))(t)
	shown := fmt.Sprint(applied)
	for part, err := preview.Recv(); !errors.Is(err, io.EOF); part, err = preview.Recv() {
		shown += registrytest.Must(part, err)(t).GetText()
	}
	r.stop() // It would release the hold.
	registrytest.Must(p.HoldSections(t.Context(), &registryv1.HoldSectionsRequest{Holds: []*registryv1.Hold{hold}}))(t)
	shown += fmt.Sprint(registrytest.Must(registrytest.Must(p.Watch(t.Context(), &registryv1.WatchRequest{}))(t).Recv())(t))
	if !strings.Contains(shown, "password=********\n") || !strings.Contains(shown, "ensembles/other") || strings.Contains(shown, password) || strings.Contains(shown, secret) {
		t.Errorf("others are shown\n%s", shown)
	}
}

func TestTheOrderOfMembersAndSettingsLeavesNoMarkOnAZooCfg(t *testing.T) {
	t.Parallel()
	members := []string{"{id: 1, addresses: [a, aa]}", "{id: 2, addresses: [b, bb]}", "{id: 10, addresses: [c, cc]}"}
	settings := []string{`tickTime: "1000"`, `initLimit: "20"`, `maxClientCnxns: "70"`, `snapCount: "5000"`}
	random, first := rand.New(rand.NewPCG(1, 9)), ""
	shuffled := func(list []string) string {
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		return strings.Join(list, ", ")
	}
	for range 4 {
		manifest := fmt.Sprintf(`{kind: Ensemble, id: main, members: [%s], settings: {%s}}`, shuffled(members), shuffled(settings))
		stream := registrytest.Must(startPlane(t, manifest).startRenderer().RenderEnsemble(t.Context(), &rendererv1.RenderEnsembleRequest{Id: "main"}))(t)
		configs := ""
		for part, err := stream.Recv(); !errors.Is(err, io.EOF); part, err = stream.Recv() {
			if strings.HasSuffix(registrytest.Must(part, err)(t).GetFile(), "zoo.cfg") {
				configs += part.GetText()
			}
		}
		first = cmp.Or(first, configs)
		contains(t, configs, "server.10=c:", "snapCount=5000")
		equal(t, "the files of "+manifest, configs, first)
	}
}
