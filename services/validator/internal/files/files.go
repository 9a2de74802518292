// Package files checks files by their kind. It is given their content, and opens nothing.
package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/filekind"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/manifest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/azure"
	"github.com/rattan-dev/rattan/services/validator/internal/kops"
)

const (
	maxFindingsPerFile = 2000
	maxFlowsPerFile    = 2000
)

// Checks are the checks of what files hold.
type Checks struct {
	Records func(context.Context, []*registryv1.Record) []*validatorv1.Result
	Network func(context.Context, *azure.Network) ([]*typesv1.Finding, error)
	// Flows is nil unless they are asked for.
	Flows func(context.Context, *azure.Network) []*validatorv1.RequiredFlow
}

// entry is one file of a request, and what has been found in it.
type entry struct {
	file     *validatorv1.File
	kind     validatorv1.FileKind
	checked  string
	findings []*typesv1.Finding
	clusters []*kops.Cluster
	flows    []*validatorv1.RequiredFlow
}

// Validate checks each file of a request. An error is a fault of its options.
func Validate(ctx context.Context, checks Checks, request *validatorv1.ValidateFilesRequest) (*validatorv1.ValidateFilesResponse, error) {
	entries := make([]*entry, len(request.GetFiles()))
	for i, file := range request.GetFiles() {
		kind := filekind.Of(file)
		entries[i] = &entry{kind: kind, file: &validatorv1.File{Name: file.GetName(), Content: file.GetContent(), Kind: kind}}
	}
	parameters := pair(entries)
	for _, e := range entries {
		if err := cmp.Or(ctx.Err(), e.check(ctx, checks, request.GetTemplate(), parameters[e])); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(checkClusters(entries, request.GetKops()), checkZooKeeper(entries, request.GetZookeeper())); err != nil {
		return nil, err
	}
	response := &validatorv1.ValidateFilesResponse{}
	for _, e := range entries {
		response.Files = append(response.Files, &validatorv1.FileSummary{Name: e.file.GetName(), Kind: e.kind, Checked: strings.ToValidUTF8(e.checked, "\uFFFD")})
		response.Findings = append(response.Findings, e.finish()...)
		response.Flows = append(response.Flows, failingFirst(e.flows)...)
	}
	return response, nil
}

func (e *entry) check(ctx context.Context, checks Checks, inputs *validatorv1.TemplateInputs, parameters []*entry) error {
	if problem := tooLarge(e.file); problem != nil {
		e.add(problem)
		return nil
	}
	switch e.kind {
	case validatorv1.FileKind_FILE_KIND_ARM, validatorv1.FileKind_FILE_KIND_AZURE_EXPORT, validatorv1.FileKind_FILE_KIND_TERRAFORM:
		if len(parameters) == 0 {
			return e.checkNetwork(ctx, checks, inputs)
		}
		// Each parameter file is a deployment of its own.
		for _, p := range parameters {
			if err := e.checkNetwork(ctx, checks, &validatorv1.TemplateInputs{
				ParameterFiles: append([]*validatorv1.File{p.file}, inputs.GetParameterFiles()...), Parameters: inputs.GetParameters(),
			}); err != nil {
				return err
			}
		}
	case validatorv1.FileKind_FILE_KIND_ARM_PARAMETERS:
		if e.checked == "" {
			e.nothing("these are parameters, and their template is not among the files", "check the template with --parameters "+e.file.GetName())
		}
	case validatorv1.FileKind_FILE_KIND_KOPS:
		var problem *typesv1.Finding
		if e.clusters, problem = kops.Read(e.file.GetName(), e.file.GetContent()); problem != nil {
			e.add(problem)
		} else if len(e.clusters) == 0 {
			e.nothing("the file has no kops Cluster", "check the manifest that has the Cluster")
		}
	case validatorv1.FileKind_FILE_KIND_MANIFEST:
		e.checkManifest(ctx, checks)
	case validatorv1.FileKind_FILE_KIND_BICEP:
		e.nothing("Bicep can name other files, so a server does not compile it", `run "rattan check", or send what "bicep build" prints`)
	case validatorv1.FileKind_FILE_KIND_HAPROXY:
		e.nothing("HAProxy can run code that a config names, so a server does not try one", `run "rattan check"`)
	case validatorv1.FileKind_FILE_KIND_ZOO_CFG, validatorv1.FileKind_FILE_KIND_ZOO_DYNAMIC:
		// They are checked together.
	default:
		e.explainUnknown()
	}
	return nil
}

func about(file *validatorv1.File, f *typesv1.Finding) *typesv1.Finding {
	f.File = file.GetName()
	return f
}

func (e *entry) add(findings ...*typesv1.Finding) { e.findings = append(e.findings, findings...) }

func (e *entry) nothing(why, fix string) {
	e.add(about(e.file, finding.NothingChecked.Unknown(finding.At{}, "nothing was checked: "+why, fix)))
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func (e *entry) checkNetwork(ctx context.Context, checks Checks, inputs *validatorv1.TemplateInputs) error {
	network, findings := ReadNetwork(ctx, e.file, inputs)
	if e.add(findings...); network == nil {
		return nil
	}
	findings, err := checks.Network(ctx, network)
	e.add(findings...)
	if checks.Flows != nil && len(network.Groups) > 0 {
		e.flows = append(e.flows, checks.Flows(ctx, network)...)
	}
	rules := 0
	for _, group := range network.Groups {
		rules += len(group.Rules)
	}
	if len(network.Groups) == 0 {
		e.nothing("the file deploys no network security group", "check the file that has the groups, or give the parameters that turn them on")
	} else {
		e.checked = count(len(network.Groups), "security group") + " with " + count(rules, "rule")
	}
	return err
}

func (e *entry) checkManifest(ctx context.Context, checks Checks) {
	parsed, err := manifest.Parse(e.file.GetName(), e.file.GetContent())
	if mistakes, ok := errors.AsType[*manifest.Error](err); ok {
		e.add(mistakes.Findings...)
		return
	}
	if len(parsed.Documents) == 0 {
		e.nothing("the file has no records", "")
		return
	}
	records := make([]*registryv1.Record, len(parsed.Documents))
	first := map[string]int32{}
	for i, document := range parsed.Documents {
		records[i] = document.Record
		name := document.Name.String()
		if _, line := document.Locate(""); first[name] == 0 {
			first[name] = line
		} else {
			repeated := finding.RecordRepeated.Error(finding.At{Record: name}, fmt.Sprintf("the record is given twice, first on line %d", first[name]), "remove one, or change its id")
			repeated.File, repeated.Line = document.Locate("")
			e.add(repeated)
		}
	}
	for _, result := range checks.Records(ctx, records) {
		for _, f := range result.GetFindings() {
			f.File, f.Line = parsed.Documents[result.GetIndex()].Locate(f.GetField())
			e.add(f)
		}
	}
	e.checked = count(len(records), "record") + ", each by itself"
}

func checkClusters(entries []*entry, given *validatorv1.KopsOptions) error {
	options := kops.Options{StateStore: given.GetStateStore(), AllowTestStores: given.GetAllowTestStores()}
	for _, file := range given.GetApplied() {
		clusters, problem := kops.Read(file.GetName(), file.GetContent())
		if problem != nil {
			return errors.New(finding.Describe(problem))
		} else if len(clusters) == 0 {
			return fmt.Errorf("the applied spec %s has no kops Cluster", file.GetName())
		}
		options.Applied = append(options.Applied, clusters...)
	}
	var all []*kops.Cluster
	for _, e := range entries {
		all = append(all, e.clusters...)
	}
	findings := kops.Check(all, options)
	for _, e := range entries {
		if n := len(e.clusters); n > 0 {
			e.add(slices.Concat(findings[:n]...)...)
			e.checked, findings = "the stores of "+count(n, "kops cluster"), findings[n:]
		}
	}
	return nil
}

// explainUnknown tells a broken file from a sound one that is of no concern here.
func (e *entry) explainUnknown() {
	const kinds = "it is no template, export, Terraform plan, kops manifest, manifest of records, zoo.cfg or haproxy.cfg"
	const fix = "if it is one of these, name its kind with --kind"
	text := filekind.Text(e.file.GetContent())
	extension := strings.ToLower(path.Ext(e.file.GetName()))
	isYAML := extension == ".yaml" || extension == ".yml"
	_, notJSON := parseJSON(e.file)
	var notYAML *typesv1.Finding
	if isYAML {
		_, notYAML = kops.Read(e.file.GetName(), text)
	}
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		e.nothing("the file is empty", "see whether what wrote it has failed")
	case notJSON == nil, isYAML && notYAML == nil:
		e.nothing(kinds, fix)
	case isYAML:
		e.add(notYAML)
	case extension == ".json", filekind.IsLikeJSON(text):
		e.add(notJSON)
	case hasKeys(text):
		e.nothing(kinds, fix)
	default:
		e.add(about(e.file, finding.FileKindUnknown.Error(finding.At{}, "nothing was checked: "+kinds, fix)))
	}
}

// hasKeys reports whether a text is YAML by more than chance: any plain text is one long scalar.
func hasKeys(text []byte) bool {
	var document yaml.Node
	err := yaml.NewDecoder(bytes.NewReader(text)).Decode(&document)
	return errors.Is(err, io.EOF) || err == nil && len(document.Content) > 0 && document.Content[0].Kind == yaml.MappingNode
}

// finish puts the findings in the order of the text. Past the limit, errors are kept first.
func (e *entry) finish() []*typesv1.Finding {
	findings := distinct(e.findings)
	var omitted []*typesv1.Finding
	if more := len(findings) - maxFindingsPerFile; more > 0 {
		slices.SortStableFunc(findings, func(a, b *typesv1.Finding) int { return cmp.Compare(a.GetSeverity(), b.GetSeverity()) })
		// It is as grave as the worst that it stands for.
		rest := about(e.file, finding.FindingsOmitted.Error(finding.At{}, fmt.Sprintf("%d more findings are not shown", more), "correct these, and check again"))
		rest.Severity = findings[maxFindingsPerFile].GetSeverity()
		findings, omitted = findings[:maxFindingsPerFile], []*typesv1.Finding{rest}
	}
	slices.SortStableFunc(findings, func(a, b *typesv1.Finding) int {
		return cmp.Or(cmp.Compare(a.GetFile(), b.GetFile()), cmp.Compare(a.GetLine(), b.GetLine()), cmp.Compare(a.GetColumn(), b.GetColumn()))
	})
	return append(findings, omitted...)
}

// failingFirst cuts flows to their limit, which then costs those that pass.
func failingFirst(flows []*validatorv1.RequiredFlow) []*validatorv1.RequiredFlow {
	var failing, passing []*validatorv1.RequiredFlow
	for _, flow := range flows {
		if flow.GetVerdict() == validatorv1.Verdict_VERDICT_ALLOWED {
			passing = append(passing, flow)
		} else {
			failing = append(failing, flow)
		}
	}
	return slices.Concat(failing, passing)[:min(len(flows), maxFlowsPerFile)]
}

// distinct drops the repeats that loops and several deployments of one template cause.
func distinct(findings []*typesv1.Finding) []*typesv1.Finding {
	seen := map[string]bool{}
	return slices.DeleteFunc(findings, func(f *typesv1.Finding) bool {
		key, err := proto.MarshalOptions{Deterministic: true}.Marshal(f)
		repeated := seen[string(key)]
		seen[string(key)] = true
		return repeated && err == nil
	})
}
