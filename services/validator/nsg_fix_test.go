package validator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rattan-dev/rattan/internal/finding"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

func (c client) fixRules(file *validatorv1.File, network *validatorv1.NetworkOptions) *validatorv1.FixRulesResponse {
	c.tb.Helper()
	response, err := c.api.FixRules(c.tb.Context(), &validatorv1.FixRulesRequest{File: file, Network: network})
	if err != nil {
		c.tb.Fatalf("%v\n%s", err, file.GetContent())
	}
	return response
}

func TestAFixChangesOnlyWhatItMust(t *testing.T) {
	const head = "\uFEFF[ // our rules\r\n"
	const web = `  {
    "name": "web", "id": "/x/networkSecurityGroups/g/securityRules/web", "owner": {"team": "shop"},
    "priority": 100, "direction": "Inbound", "access": "Allow", "protocol": "Tcp",
    "sourceAddressPrefix": "*", "sourcePortRange": "*", "destinationAddressPrefix": "*",
    /* both sites */
    "destinationPortRange": "80, 443"
  }`
	const wall = `  // the rest
  {"name": "wall", "id": "/x/networkSecurityGroups/g/securityRules/wall", "priority": 4000, "direction": "Inbound", "access": "Deny", "protocol": "*",
   "sourceAddressPrefix": "*", "sourcePortRange": "*", "destinationAddressPrefix": "*", "destinationPortRange": "*"}`
	crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
	file := &validatorv1.File{Content: []byte(crlf.Replace(head + web + ",\n" + wall + "\n]\n"))}
	list := strings.Replace(web, `"destinationPortRange": "80, 443"`, `"destinationPortRanges": ["80", "443"]`, 1)
	second := strings.NewReplacer(`web"`, `web-2"`, "100", "101", "80, 443", "443").Replace(web)
	c := start(t, "")
	for _, tc := range []struct {
		network *validatorv1.NetworkOptions
		want    string
	}{
		{nil, list + ",\n" + wall + "\n"},
		{&validatorv1.NetworkOptions{KubernetesVersion: "1.7"}, strings.Replace(web, "80, 443", "80", 1) + ",\n" + second + ",\n" + wall + "\n"},
		{&validatorv1.NetworkOptions{Profiles: []string{"aks"}}, list + "\n  // the rest\n"},
	} {
		response := c.fixRules(file, tc.network)
		if diff := cmp.Diff(crlf.Replace(head+tc.want+"]\n"), string(response.GetContent())); diff != "" || !response.GetFixes()[0].GetEquivalent() {
			t.Errorf("with %v (-want +got):\n%s\n%v", tc.network, diff, response.GetFixes())
		}
	}
}

func TestASplitKeepsTheOrderOfRulesThatOverlap(t *testing.T) {
	c, old := start(t, ""), &validatorv1.NetworkOptions{KubernetesVersion: "1.7"}
	for rules, want := range map[string]string{
		"web 200 Inbound Allow Tcp * * 80|443; other 201 Inbound Deny Tcp * * 25":            `"web-2" (priority 202`,
		"web 200 Inbound Allow Tcp * * 80|443; tls 201 Inbound Deny Tcp * * 400-500":         `"web-2" (priority 199`,
		"web 100 Inbound Allow Tcp * * 80|443; tls 101 Inbound Deny Tcp * * 400-500":         `"web-2" (priority 101, destinationPortRange: "443"), and move "tls" to 102`,
		"web 100 Inbound Allow Tcp Storage|10.0.0.0/8 * 80; web-2 101 Outbound Deny * * * 1": `"web-2-2" (priority 101, sourceAddressPrefix: "10.0.0.0/8")`,
	} {
		response := c.fixRules(groupFile(strings.Split(rules, ";")...), old)
		if fixes := response.GetFixes(); len(fixes) != 1 || !strings.Contains(fixes[0].GetSummary(), want) || !fixes[0].GetEquivalent() {
			t.Errorf("%s: got %v, want %s", rules, fixes, want)
		}
	}
}

func TestATemplateGetsRulesButIsNotRewritten(t *testing.T) {
	response := start(t, "").fixRules(sample(t, "fabric.json"), nil)
	fixes := response.GetFixes()
	if len(fixes) != 2 || len(response.GetContent()) > 0 || len(response.GetFindings()) > 0 {
		t.Fatalf("got %v", response)
	}
	if !slices.Equal(fixes[0].GetRemovedRules(), []string{"wall"}) || fixes[0].GetEquivalent() || !strings.Contains(fixes[1].GetRules()[0], `"destinationPortRange": "22"`) {
		t.Errorf("got %v", fixes)
	}
}

func TestARuleWithNoClearMeaningIsLeftAlone(t *testing.T) {
	c := start(t, "")
	for _, name := range []string{"plural-dropped-by-old-client.json", "singular-and-plural.json"} {
		if response := c.fixRules(sample(t, "nsg/invalid/"+name), nil); len(response.GetContent()) > 0 || !finding.HasError(response.GetFindings()) {
			t.Errorf("%s: got %v", name, response)
		}
	}
}

func TestFixedFilesPassAndSplitsDecideAlike(t *testing.T) {
	c := start(t, "")
	pick := func(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }
	fixed := 0
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 1))
		var rules []string
		for i := range 2 + r.IntN(5) {
			rules = append(rules, fmt.Sprintf("r%d %d Inbound %s %s %s * %s", i, 100+i, pick(r, "Allow", "Deny"), pick(r, "Tcp", "*"),
				pick(r, "*", "VirtualNetwork", "10.0.0.0/24|203.0.113.0/24"), pick(r, "80,443", "80|2888", "443", "*", "2181|3888|8080")))
		}
		file := groupFile(rules...)
		options := &validatorv1.NetworkOptions{KubernetesVersion: "1.7", Vnet: []string{"10.0.0.0/24"}}
		split := &validatorv1.File{Content: c.fixRules(file, options).GetContent()}
		if len(split.GetContent()) == 0 {
			continue
		}
		fixed++
		for _, flow := range []string{"tcp 10.0.0.5 10.0.0.6 80", "udp 10.0.0.5 10.0.0.6 2888", "tcp 203.0.113.7 10.0.0.6 443", "tcp 203.0.113.7 10.0.0.6 8080"} {
			before, _ := c.ask(file, options, "inbound "+flow)
			after, err := c.ask(split, options, "inbound "+flow)
			if verdict, _, _ := strings.Cut(before, " "); verdict == "" || !strings.HasPrefix(after, verdict+" ") {
				t.Errorf("seed %d: %s was %q and is %q, %v", seed, flow, before, after, err)
			}
		}
		options.Profiles = []string{"zookeeper", "mesos"}
		if findings := c.networkFindings(&validatorv1.File{Content: c.fixRules(file, options).GetContent()}, options, nil); finding.HasError(findings) {
			t.Errorf("seed %d: the fixed file has %v", seed, findings)
		}
	}
	if fixed < 10 {
		t.Errorf("only %d files had anything to fix", fixed)
	}
}
