package bambootmpl_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/bamboodata"
	"github.com/rattan-dev/rattan/internal/bambootmpl"
)

func golden(t *testing.T, name string) string {
	text, err := os.ReadFile("../../e2e/testdata/bamboo/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func run(ctx context.Context, text string, data bamboodata.State, limit time.Duration) (string, error) {
	template, err := bambootmpl.Parse(text)
	if err != nil {
		return "", err
	}
	output, err := template.Run(ctx, data, bambootmpl.Options{TimeLimit: limit})
	if err != nil {
		return "", err
	}
	return output.Text, nil
}

func twoApps() bamboodata.State {
	return bamboodata.State{Apps: []bamboodata.App{{Id: "/a", Env: map[string]string{"N": "1"}}, {Id: "/b", Env: map[string]string{"N": "999999999999"}}}}
}

func TestBamboosDataGivesBamboosOutput(t *testing.T) {
	var data bamboodata.State
	if err := json.Unmarshal([]byte(golden(t, "api-state.json")), &data); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"fields", "vhost"} {
		if got, err := run(t.Context(), golden(t, name+".tmpl"), data, 0); err != nil || got != golden(t, name+".out") {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestFunctionsAndControlFlow(t *testing.T) {
	for text, want := range map[string]string{
		`{{Join (Split "a,b" ",") "+"}} {{Contains "abc" "b"}} {{Replace "aaa" "a" "b" 2}} {{ToUpper "a"}}{{ToLower "B"}} {{ToInt "-07"}}`: "a+b true bba Ab -7",
		`{{printf "%03d|%*s|%v" 7 3 "a" (index .Apps 0).Env.X}} {{print 1 2}} {{html "<"}}{{js "'"}}{{urlquery " "}}{{println}}`:           "007|  a|<nil> 1 2 &lt;\\'+\n",
		`{{range $i := 5}}{{if eq $i 1}}{{continue}}{{else if eq $i 3}}{{break}}{{end}}{{.}}{{end}}{{range .Services}}{{else}}!{{end}}`:    "02!",
		`{{define "x"}}<{{.Id}}>{{end}}{{range .Apps}}{{template "x" .}}{{end}}{{block "y" 1}}{{.}}{{end}}`:                                "</a></b>1",
		"\uFEFFa\r\n{{- 1}}\r\n": "a1\r\n",
		`{{/* nothing */}}`:      "",
	} {
		if got, err := run(t.Context(), text, twoApps(), 0); err != nil || got != want {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestFaultsHaveTheirLineAndOwner(t *testing.T) {
	const short = 300 * time.Millisecond
	for _, c := range []struct {
		text, owner, words string
		limit              time.Duration
	}{
		{"{{end}}", "", "unexpected {{end}}", 0},
		{"{{_visit .}}", "", "not defined", 0},
		{"{{range .Apps}}{{end}}{{.Nope}}", "", "Nope", 0},
		{"{{range .Apps}}{{range 2}}{{ToUpper $.Apps}}{{end}}{{end}}", "/a", "wrong type", 0},
		{"{{range .Apps}}{{ToUpper .Env.X}}{{end}}", "/a", "invalid value", 0},
		{"{{range 999999999999}}{{end}}", "", "ran for more than", short},
		{"{{range .Apps}}{{range ToInt .Env.N}}{{end}}{{end}}", "/b", "ran for more than", 3 * short},
		{`{{define "x"}}{{template "x"}}{{end}}{{template "x"}}`, "", "deep", 0},
		{strings.Repeat("{{if 1}}", 200) + strings.Repeat("{{end}}", 200), "", "deep", 0},
		{"{{range .Apps}}{{range ToInt .Env.N}}" + strings.Repeat("x", 10_000) + "{{end}}{{end}}", "/b", "32 MiB", 0},
		{`{{$x := "xxxx"}}{{range 99}}{{$x = Replace $x "x" "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx" -1}}{{end}}`, "", "512 MiB", 0},
		{`{{$x := "xxxx"}}{{range 99}}{{$x = printf "%[1]s%[1]s%[1]s%[1]s" $x}}{{end}}`, "", "512 MiB", 0},
		{`{{$x := "xxxx"}}{{range 99}}{{$x = print $x $x $x $x}}{{end}}`, "", "512 MiB", 0},
		{`{{printf "%999999v" .}}`, "", "width", 0},
	} {
		// On a busy machine the default time limit could come before the one that is meant.
		_, err := run(t.Context(), "one\ntwo "+c.text, twoApps(), cmp.Or(c.limit, 10*time.Minute))
		if fault, ok := errors.AsType[*bambootmpl.Error](err); !ok || fault.Line != 2 || fault.Owner != c.owner || !strings.Contains(fault.Message, c.words) {
			t.Errorf("%.100s: %#v", c.text, err)
		}
	}
}

func TestARunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := run(ctx, "{{range 999999999999}}{{end}}", twoApps(), time.Hour); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
