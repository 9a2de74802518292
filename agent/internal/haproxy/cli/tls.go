package cli

import (
	"context"
	"strings"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

// showsAtOnce bounds how long an audit holds up a change to a certificate.
const showsAtOnce = 64

// ReadTLS asks a worker for the certificates and authorities that are the agent's. Those that a
// template or a snippet names are not. It also returns the commands that remove repeated lines of the list.
func ReadTLS(ctx context.Context, w Worker) (tls plan.TLS, duplicates []plan.Command, err error) {
	tls.Loaded = map[string]plan.Loaded{}
	stores := []string{plan.CertificateStore, plan.AuthorityStore}
	var files, commands []string
	err = w.Do(ctx, []string{"show ssl " + stores[0], "show ssl " + stores[1], "show ssl crt-list -n " + haproxycfg.CertificateList}, func(command int, line string) {
		file, rest, _ := strings.Cut(line, " ")
		switch {
		case line == "# "+haproxycfg.CertificateList:
			tls.Listed = map[string]string{}
		case command < len(stores) && strings.HasPrefix(file, "*"):
			tls.Unfinished = append(tls.Unfinished, plan.Command{Op: plan.AbortFile, Store: stores[command], File: file[1:]})
		case !strings.HasPrefix(file, haproxycfg.CertificatesDir+"/"):
		case command == 0:
			files, commands = append(files, file), append(commands, "show ssl cert "+file)
			tls.Loaded[file] = plan.Loaded{}
		case command == 1:
			tls.Loaded[file] = plan.Loaded{Empty: strings.HasPrefix(rest, "- 0 ")}
		case tls.Listed != nil:
			// "FILE:LINE NAMES"
			name, _, _ := strings.Cut(file, ":")
			if _, repeated := tls.Listed[name]; repeated {
				duplicates = append(duplicates, plan.Command{Op: plan.UnlistFile, File: file})
			} else {
				tls.Listed[name] = rest
			}
		}
	})
	for i := 0; i < len(commands) && err == nil; i += showsAtOnce {
		err = w.Do(ctx, commands[i:min(i+showsAtOnce, len(commands))], func(command int, line string) {
			if fingerprint, ok := strings.CutPrefix(line, "SHA1 FingerPrint: "); ok {
				tls.Loaded[files[i+command]] = plan.Loaded{Fingerprint: fingerprint}
			} else if line == "Status: Empty" {
				tls.Loaded[files[i+command]] = plan.Loaded{Empty: true}
			}
		})
	}
	return tls, duplicates, err
}
