package validator_test

import (
	"slices"
	"testing"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/validator"
)

func TestTemplatesAndUncheckedAcls(t *testing.T) {
	conn, _ := servingtest.Start(t, registrytest.Must(validator.New(validator.Config{UncheckedAcls: true}))(t))
	c := client{t, validatorv1.NewValidatorServiceClient(conn)}
	for manifest, want := range map[string][]string{
		`{kind: ProxyGroup, id: a, template: "{{.Apps}}"}`:                                             nil,
		`{kind: ProxyGroup, id: a, template: x, defaultAcl: {expression: "to {{.Name}} #"}}`:           nil,
		`{kind: ProxyGroup, id: a}`:                                                                    {string(finding.FieldRequired)},
		`{kind: ProxyGroup, id: a, template: "{{nope}}"}`:                                              {string(finding.TemplateInvalid)},
		`{kind: ProxyGroup, id: a, template: x, httpsPort: 1}`:                                         {string(finding.TemplateOverrides)},
		`{kind: ProxyGroup, id: a, template: x, defaultAcl: {paths: ["{{.Id}}"], policy: {hsts: {}}}}`: {string(finding.TemplateOverrides)},
		`{kind: ProxyGroup, id: a, template: x, maxConnections: 1}`:                                    {string(finding.TemplateOverrides)},
		`{kind: Acl, id: a, app: /a, expression: "location ~ ^/a$ # nginx"}`:                           nil,
		`{kind: Acl, id: a, app: /a, expression: "path /a\nbackend b"}`:                                {string(finding.ExpressionForbidden)},
	} {
		if got := c.records(registrytest.Records(t, manifest)...)[0]; !slices.Equal(registrytest.Codes(got), want) {
			t.Errorf("%s: %v", manifest, got)
		}
	}
}

func TestWithoutHAProxyAnOutputDoesNotPass(t *testing.T) {
	conn, _ := servingtest.Start(t, registrytest.Must(validator.New(validator.Config{HAProxy: t.TempDir() + "/none", Log: servingtest.Logger(t)}))(t))
	stream := registrytest.Must(validatorv1.NewOutputServiceClient(conn).CheckOutput(t.Context()))(t)
	if answer := registrytest.Must(stream.CloseAndRecv())(t); answer.GetVerdict() != validatorv1.CheckOutputResponse_VERDICT_UNKNOWN {
		t.Error(answer)
	}
}
