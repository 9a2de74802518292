package routes_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rattan-dev/rattan/services/renderer/internal/routes"
)

const config = `defaults
  default_backend lost
frontend web
  bind :80
  acl a hdr(host) -i a.test # use_backend no
  acl a hdr(x) -m str "# b"
  acl	tls ssl_fc
  use_backend one if a
  use_backend two if !tls a || { path tls }
  use_backend two unless tls
  use_backend "one" if { path /x\ y }
  # use_backend no
  use_backend %[var(txn.b)]
listen db :5432
  server s 127.0.0.1:1
defaults
frontend other
  bind :81
  use_backend one if tls
backend one
  acl tls always_true
`

func TestParse(t *testing.T) {
	want := []routes.Rule{
		{Frontend: "web", Condition: "hdr(host) -i a.test", Backend: "one", Line: 5, BackendLine: 20},
		{Frontend: "web", Condition: `hdr(x) -m str "# b"`, Backend: "one", Line: 6, BackendLine: 20},
		{Frontend: "web", Condition: `!{ ssl_fc } ( { hdr(host) -i a.test } || { hdr(x) -m str "# b" } ) || { path tls }`, Backend: "two", Line: 9},
		{Frontend: "web", Condition: "unless { ssl_fc }", Backend: "two", Line: 10},
		{Frontend: "web", Condition: `path /x\ y`, Backend: "one", Line: 11, BackendLine: 20},
		{Frontend: "web", Backend: "%[var(txn.b)]", Line: 13},
		{Frontend: "web", Backend: "lost", Line: 2},
		{Frontend: "db", Backend: "db", Line: 14, BackendLine: 14},
		{Frontend: "other", Condition: "tls", Backend: "one", Line: 19, BackendLine: 20},
	}
	for _, text := range []string{config, strings.ReplaceAll(config, "\n", "\r\n")} {
		if got := routes.Parse(text); !slices.Equal(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(config)
	f.Add("listen\nacl \\\nuse_backend a if {\nuse_backend 'b if ! }")
	f.Fuzz(func(t *testing.T, text string) {
		for _, bind := range routes.ParseOutline(text).Binds {
			if !strings.Contains(text, bind.Address) || !strings.Contains(text, bind.Frontend) {
				t.Errorf("%+v", bind)
			}
		}
		lines := strings.Count(text, "\n") + 1
		for _, rule := range routes.Parse(text) {
			if rule.Backend == "" || rule.Line < 1 || rule.Line > lines || rule.BackendLine > lines ||
				utf8.ValidString(text) && !utf8.ValidString(rule.Frontend+" "+rule.Condition+" "+rule.Backend) {
				t.Errorf("%+v", rule)
			}
		}
	})
}
