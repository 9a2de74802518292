package offline

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/client"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/terminal"
	"github.com/rattan-dev/rattan/internal/finding"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

// checker is one run of "rattan check".
type checker struct {
	getenv       func(string) string
	inputs       inputs
	network      networkFlags
	kops         kopsFlags
	zookeeper    zooKeeperFlags
	suppressions suppressions
	format       reportFormat
	allowCode    bool

	report report
	// failure is the first reason why a file could not be checked.
	failure error
}

func checkCommand(getenv func(string) string) *cobra.Command {
	c := checker{getenv: getenv, format: "table"}
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Check Azure templates and exports, Terraform plans, kops manifests, manifests, zoo.cfg and haproxy.cfg",
		Long: "Check files, folders, or - for standard input. The content of each tells what it is.\n" +
			"The exit code is 0 if no finding is an error, 1 if one is, and 2 if the check could not run.",
		Example: "  rattan check main.bicep --param clusterName=east\n" +
			"  az network nsg show -g prod -n nodes | rattan check - --profile kubernetes\n" +
			"  rattan check cluster.yaml --kops-state s3://clusters\n" +
			"  rattan check zk1/zoo.cfg zk2/zoo.cfg zk3/zoo.cfg --myid 1,2,3",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give a file, a folder, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return cannotRun(c.run(cmd, args)) },
	}
	c.inputs.register(cmd.Flags())
	c.network.register(cmd.Flags())
	c.kops.register(cmd.Flags())
	c.zookeeper.register(cmd.Flags())
	cmd.Flags().Var(&c.suppressions, "suppress", "set a finding aside, as `CODE=REASON` or CODE@FILE=REASON; may be repeated")
	cmd.Flags().BoolVar(&c.allowCode, "allow-code", false, "also check an haproxy.cfg that loads Lua or a library, which then runs as you")
	cmd.Flags().VarP(&c.format, "output", "o", "table, json, yaml or sarif")
	return cmd
}

func (c *checker) run(cmd *cobra.Command, args []string) error {
	files, err := c.inputs.all(cmd, args)
	if err != nil {
		return err
	}
	if files, err = withDynamicFiles(files); err != nil {
		return err
	}
	done := terminal.Busy(cmd.ErrOrStderr(), func() string { return "checking" })
	err = c.check(cmd.Context(), files)
	done()
	if err != nil {
		return err
	}
	c.suppressions.apply(&c.report)
	text, err := c.report.spell(c.format)
	if err == nil {
		err = c.format.print(cmd.OutOrStdout(), text)
	}
	if err = cmp.Or(err, c.failure); err == nil && finding.HasError(c.report.findings) {
		return &client.ExitError{Code: exitFindings}
	}
	return err
}

// check does here what needs this machine's programs and files, and leaves the rest to the validator.
func (c *checker) check(ctx context.Context, files []*validatorv1.File) error {
	request, err := c.request(ctx, files)
	if err != nil {
		return err
	}
	compiledFrom := map[string]bicepLines{}
	for _, file := range files {
		switch file.GetKind() {
		case validatorv1.FileKind_FILE_KIND_HAPROXY:
			findings, err := checkHAProxy(ctx, file, c.allowCode)
			c.addLocal(file, "the config, with haproxy -c", findings, err)
		case validatorv1.FileKind_FILE_KIND_BICEP:
			if compiled, mistakes, err := compileBicep(ctx, c.inputs.bicep, file); compiled == nil {
				c.addLocal(file, "", mistakes, err)
			} else {
				request.Files, compiledFrom[file.GetName()] = append(request.Files, compiled), newBicepLines(file, compiled)
			}
		default:
			request.Files = append(request.Files, file)
		}
	}
	if len(request.GetFiles()) == 0 {
		return nil
	}
	return withValidator(ctx, func(validator validatorv1.ValidatorServiceClient) error {
		response, err := validator.ValidateFiles(ctx, request)
		for _, f := range response.GetFindings() {
			if lines, ok := compiledFrom[f.GetFile()]; ok {
				lines.relocate(f)
			} else if isBicepParameters(f.GetFile()) {
				f.Line, f.Column = 0, 0
			}
		}
		for _, summary := range response.GetFiles() {
			if _, ok := compiledFrom[summary.GetName()]; ok {
				summary.Kind = validatorv1.FileKind_FILE_KIND_BICEP
			}
		}
		c.report.add(response.GetFindings(), response.GetFiles()...)
		return err
	})
}

// addLocal reports on a file that a program was to read. If the program could not run, the other
// files are still checked.
func (c *checker) addLocal(file *validatorv1.File, checked string, findings []*typesv1.Finding, err error) {
	if err != nil {
		f := finding.NothingChecked.Unknown(finding.At{}, "nothing was checked: "+err.Error(), "")
		f.File, c.failure = file.GetName(), cmp.Or(c.failure, err)
		checked, findings = "", []*typesv1.Finding{f}
	}
	c.report.add(findings, &validatorv1.FileSummary{Name: file.GetName(), Kind: file.GetKind(), Checked: checked})
}

func (c *checker) request(ctx context.Context, files []*validatorv1.File) (request *validatorv1.ValidateFilesRequest, err error) {
	request = &validatorv1.ValidateFilesRequest{}
	if request.Template, err = c.inputs.template(ctx); err != nil {
		return nil, err
	}
	if request.Network, err = c.network.options(); err != nil {
		return nil, err
	}
	if request.Zookeeper, err = c.zookeeper.options(ctx, files); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(files, func(f *validatorv1.File) bool { return f.GetKind() == validatorv1.FileKind_FILE_KIND_KOPS }) {
		request.Kops, err = c.kops.options(c.getenv)
	}
	return request, err
}
