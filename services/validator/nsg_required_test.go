package validator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

func TestRequiredFlowsComeWithTheirVerdictsAndFailuresFirst(t *testing.T) {
	c := start(t, "")
	for rule, want := range map[string][]string{
		"no 100 Inbound Deny Tcp * * 22":             {"ALLOWED 1000-1001", "ALLOWED 2000"},
		"no 100 Inbound Deny Tcp * * 2000":           {"BLOCKED 2000 no:2", "ALLOWED 1000-1001"},
		"no 100 Inbound Deny Tcp * * 1001":           {"PARTLY_BLOCKED 1000-1001 no:2", "ALLOWED 2000"},
		"no 100 Inbound Deny Tcp 10.1.0.0/16 * 2000": {"UNKNOWN 2000 asks", "ALLOWED 1000-1001"},
	} {
		request := &validatorv1.ValidateFilesRequest{Files: []*validatorv1.File{groupFile(rule)}, ReturnFlows: true, Network: &validatorv1.NetworkOptions{
			ProfileFiles: []*validatorv1.File{{Name: "own.yaml", Content: []byte(
				"{name: own, title: Own, flows: [{name: a, from: nodes, to: nodes, ports: 1000-1001}, {name: b, from: nodes, to: nodes, ports: 2000}]}")}},
		}}
		response, err := c.api.ValidateFiles(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, flow := range response.GetFlows() {
			line := strings.TrimPrefix(flow.GetVerdict().String(), "VERDICT_") + flow.GetTraffic()[strings.LastIndexByte(flow.GetTraffic(), ' '):]
			for _, denial := range flow.GetDenials() {
				line += fmt.Sprintf(" %s:%d", denial.GetRule(), denial.GetLine())
			}
			if len(flow.GetMissingInputs()) > 0 {
				line += " asks"
			}
			got = append(got, line)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %q the flows are %q, want %q", rule, got, want)
		}
	}
}
