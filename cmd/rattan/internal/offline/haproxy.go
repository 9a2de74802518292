package offline

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/rattan-dev/rattan/internal/filekind"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

// checkHAProxy has HAProxy judge a whole config. It can run code that the config names, so this
// is done as the user, never by a server, and for such a config only if the user allows it.
func checkHAProxy(ctx context.Context, file *validatorv1.File, allowCode bool) (findings []*typesv1.Finding, err error) {
	// HAProxy would read the part that was cut off here.
	if len(file.GetContent()) > filekind.MaxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", file.GetName(), filekind.MaxSize>>20)
	}
	if line, start := firstActingLine(file.GetContent()); line > 0 && !allowCode {
		return nil, fmt.Errorf("%s:%d has %.40q, with which even haproxy -c may run code or write files; if you trust the config, pass --allow-code", file.GetName(), line, start)
	}
	program, err := haproxyexec.Find("")
	if err != nil {
		return nil, err
	}
	err = onDisk(file, "", func(path string) error {
		printed, err := haproxyexec.Check(ctx, program, path)
		_, refused := errors.AsType[*haproxyexec.RefusedError](err)
		if err != nil && !refused {
			return err
		}
		findings = haproxyFindings(file.GetName(), strings.ReplaceAll(printed, path, file.GetName()))
		if refused && !finding.HasError(findings) {
			lines := strings.Split(strings.TrimSpace(printed), "\n")
			f := finding.HAProxyConfigInvalid.Error(finding.At{}, lines[len(lines)-1], "")
			f.File = file.GetName()
			findings = append(findings, f)
		}
		return nil
	})
	return findings, err
}

func haproxyFindings(name, printed string) (findings []*typesv1.Finding) {
	place := regexp.MustCompile(`(?:parsing )?\[` + regexp.QuoteMeta(name) + `:(\d+)\][ :]*`)
	for _, remark := range haproxyexec.Remarks(printed) {
		message := remark.Text
		if strings.HasPrefix(message, "Fatal errors found") || strings.HasPrefix(message, "Error(s) found") {
			continue
		}
		report, line := finding.HAProxyConfigInvalid.Error, int32(0)
		if !remark.Alert {
			report = finding.HAProxyConfigInvalid.Warning
		}
		if match := place.FindStringSubmatch(message); match != nil {
			message, line = strings.TrimPrefix(message, match[0]), number(match[1])
		}
		f := report(finding.At{}, message, "")
		f.File, f.Line = name, line
		findings = append(findings, f)
	}
	return findings
}
