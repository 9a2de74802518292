package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/cli"
)

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	t.Parallel()
	// A command line ends where the shell's syntax or a comment starts.
	commandLine := regexp.MustCompile(`(?:^|[ (])rattan ([^|>#)&\n]*)`)
	word := regexp.MustCompile(`'[^']*'|\S+`)
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		shown := false
		for _, match := range commandLine.FindAllStringSubmatch(cmd.Example, -1) {
			found, args, err := cli.Tree().Find(word.FindAllString(match[1], -1))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err == nil {
				err = found.ValidateRequiredFlags()
			}
			if err != nil {
				t.Fatalf("rattan %s: %v", match[1], err)
			}
			shown = shown || strings.HasPrefix(found.CommandPath(), cmd.CommandPath())
		}
		if !shown || cmd.Short == "" {
			t.Errorf("%q lacks a summary, or an example of itself", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			walk(child)
		}
	}
	walk(cli.Tree())
}

func TestASlipIsAnsweredWithWhatWasMeant(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"gt apps":              "did you mean get?",
		"list apps":            "did you mean get?",
		"agent haprox --dir x": "did you mean haproxy?",
		"token lst":            "did you mean list?",
		"apply --wiat":         "did you mean --wait?",
		"apply --nothing-like": "unknown flag: --nothing-like\n",
		"token create":         "expected rattan token create NAME --role ROLE",
		"ca init":              "expected rattan ca init DIR",
	} {
		run(t, "", strings.Fields(line)...).expect(t, 2, want, "--help")
	}
}

func TestVersionIsACommandAndAFlag(t *testing.T) {
	t.Parallel()
	version := run(t, "", "version").expect(t, 0, "rattan ", " go1.").stdout.String()
	run(t, "", "--version").expect(t, 0, version)
	run(t, "", "RATTAN_VERSION=1.2.3").expect(t, 0, "Examples:")
}

func TestTheShellIsOfferedKindsIDsAndValues(t *testing.T) {
	t.Parallel()
	server := serve(t)
	run(t, "", server, "apply", "-f", examples+"/shop.yaml").expect(t, 0)
	const nothingElse, files, folders = ":4", ":0", ":16"
	// A line that ends in _ has the cursor after a space.
	for line, want := range map[string]string{
		"get a":                    "all apps acls agents " + nothingElse,
		"get app _":                "/shop/api /shop/web " + nothingElse,
		"get apps shop/w":          "shop/web " + nothingElse,
		"get app /shop/web _":      nothingElse,
		"get routes _":             nothingElse,
		"delete task web-1 w":      "web-2 " + nothingElse,
		"render _":                 "group ensemble " + nothingElse,
		"render group _":           "default " + nothingElse,
		"get tasks --app /shop/a":  "/shop/api " + nothingElse,
		"get tasks --state _":      "running starting unhealthy stopping unreachable " + nothingElse,
		"get acls --origin _":      "custom label default " + nothingElse,
		"status -o _":              "table json yaml " + nothingElse,
		"token create ci --role _": "viewer editor agent admin " + nothingElse,
		"serve --log-format _":     "text json " + nothingElse,
		"serve --data _":           folders,
		"apply -f _":               files,
		"restore _":                files,
		"status _":                 nothingElse,

		"get app --server " + freeAddress(t) + " _": nothingElse,
	} {
		args := strings.Split(server+" __completeNoDesc "+strings.TrimSuffix(line, "_"), " ")
		if got := strings.Join(strings.Fields(run(t, "", args...).expect(t, 0).stdout.String()), " "); got != want {
			t.Errorf("%q is completed with %q, want %q", line, got, want)
		}
	}
	run(t, "", "completion", "bash").expect(t, 0, "complete -o default")
}
