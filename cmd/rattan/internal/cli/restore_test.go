package cli_test

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestARestoreSaysWhichTokensItRevives(t *testing.T) {
	t.Parallel()
	quiet := func(when string, p *process) {
		t.Helper()
		if notes := p.expect(t, 0).stderr.String(); strings.Contains(notes, "token") {
			t.Errorf("%s: %s", when, notes)
		}
	}
	lost, empty := secureServer(t).admin(), secureServer(t).admin()
	without, with := filepath.Join(t.TempDir(), "without"), filepath.Join(t.TempDir(), "with")
	lost.run("", "backup", without).expect(t, 0)
	for _, name := range []string{"kept", "leaked", "reissued", "revoked"} {
		lost.withToken(name, "--role", "viewer")
	}
	lost.withToken("expired", "--role", "viewer", "--ttl", "1ns")
	lost.run("", "token", "revoke", "revoked").expect(t, 0)
	lost.run("", "backup", with).expect(t, 0)
	lost.run("", "token", "revoke", "leaked").expect(t, 0)
	quiet("into the store that knows them", lost.run("", "restore", with))
	quiet("without tokens", empty.run("", "restore", without, "--dry-run"))

	empty.withToken("reissued", "--role", "viewer")
	empty.run("", "restore", with, "--dry-run", "-o", "json").expect(t, 0, "would bring back 2 tokens (kept, leaked)", `"revivedTokens"`)
	empty.run("", "restore", with).expect(t, 0, "brought back 2 tokens (kept, leaked)", "rattan token revoke NAME")
	quiet("a second time", empty.run("", "restore", with))
}
