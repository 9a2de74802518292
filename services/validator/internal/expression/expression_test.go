package expression

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/finding"
)

func texts(words []word) []string {
	var all []string
	for _, w := range words {
		all = append(all, w.Text)
	}
	return all
}

func TestSplit(t *testing.T) {
	for line, want := range map[string][]string{
		"a  b\tc ":          {"a", "b", "c"},
		`a\ b "c d" 'e f'`:  {"a b", "c d", "e f"},
		`a"b c"'d'e`:        {"ab cde"},
		`"it's" '"'`:        {"it's", `"`},
		`\# '#' "#"`:        {"#", "#", "#"},
		`a$ \$ "\$" '$A'`:   {"a$", `\$`, "$", "$A"},
		`\\ \. '\\' "\\"`:   {`\`, `\.`, `\\`, `\`},
		`\x2df \t '\x2d'`:   {"-f", "\t", `\x2d`},
		`\" \' "\"" "a\'b"`: {`"`, `'`, `"`, "a'b"},
		"größe":             {"größe"},
	} {
		words, problem := split(line)
		if got := texts(words); problem != nil || !slices.Equal(got, want) {
			t.Errorf("split(%q) = %q, %v; want %q", line, got, problem, want)
		}
	}
}

func TestErrors(t *testing.T) {
	for code, cases := range map[finding.Code]map[string]string{
		finding.ExpressionInvalid: {
			"":                                 "empty",
			"path /a\n  bind :1":               "line break",
			"path /a\rb":                       "line break",
			"path /a\x00":                      "U+0000",
			"path /a\v/b":                      "U+000B",
			"path\u00a0/a":                     "U+00A0",
			"\ufeffpath /a":                    "U+FEFF",
			"path /a\u2028":                    "U+2028",
			"path /\xff":                       "UTF-8",
			"path /a # why":                    "comment",
			"path /a#b":                        "comment",
			`path "/a`:                         "never closed",
			`path '/a\''`:                      "never closed",
			`path /a\`:                         "backslash",
			`path /\x4`:                        "hex",
			`path /\x+1`:                       "hex",
			`path /a\x00`:                      `\x00`,
			`path "" /a`:                       "empty word",
			"path" + strings.Repeat(" /a", 60): "61 words",
			"hdrr(x) a":                        "unknown fetch method 'hdrr'",
			"PATH /a":                          "unknown fetch method 'PATH'",
			"ssl_fc_session_key -m found":      "not allowed",
			"hdr(x),lowr a":                    "unknown converter 'lowr'",
			"hdr(x a":                          "never closed",
			"hdr(x)y a":                        "not by a comma",
			"req.hdr(x), lower a":              "lacks the name",
			"!path /a":                         "negated",
			"! path /a":                        "negated",
			"{ path /a }":                      "not with a fetch",
			"acl a path /a":                    "not with a fetch",
			"path -m":                          "one matching method",
			"src -m str -m ip a":               "one matching method",
			"path -fx a":                       "not a flag",
			"hdr(x),json_query(a) b":           "varies",
		},
		finding.ExpressionForbidden: {
			`hdr(x) "$HOME"`:                     "environment",
			`hdr(x) a"${HOME}"`:                  "environment",
			`hdr(x) "\\$HOME"`:                   "environment",
			"env(HOME) -m found":                 "environment",
			`"e"\x6ev(HOME) -m found`:            "environment",
			"path -f list":                       "file",
			"path -i -m beg -f list":             "file",
			`path "-f" list`:                     "file",
			`path -'f' list`:                     "file",
			`path \x2d\x66 list`:                 "file",
			"path -M -f list":                    "file",
			"path -u 1 /a":                       "id",
			"path,map(list) a":                   "file",
			"path,lower,map_beg_key(list) a":     "file",
			`path,'m'ap_reg(list) a`:             "file",
			`path,concat((),map(list) a`:         "file",
			`'path,concat(\),map(list)' a`:       "file",
			`'path,concat("\""),map(list)' a`:    "file",
			"hdr(x),jwt_verify(RS256,key.pem) 1": "file",
			"req.hdr(x) map(list)":               "as a converter",
			"req.hdr(x) debug":                   "as a converter",
			"url_param(format) json":             "as a converter",
			"req.hdr(x) newer(list)":             "as a converter",
			"lua.f -m found":                     "Lua",
			"path,lua.f a":                       "Lua",
			"path,debug a":                       "side effects",
			"path,set-var(txn.backend) a":        "side effects",
			"path,unset-var(txn.backend) a":      "side effects",
			"var(txn.backend) -m found":          "own state",
			"nbsrv(app:a) gt 0":                  "own state",
			"sc0_inc_gpc0 gt 0":                  "own state",
			"src localhost":                      "DNS",
			"src 10.0.0.0/8 localhost/8":         "DNS",
			"src -- localhost":                   "DNS",
			"src 10.1":                           "DNS",
			"src 10.0.0.1/8/8":                   "DNS",
			"src,ipmask(24) localhost":           "DNS",
			"hdr(x) -m ip localhost":             "DNS",
			"hdr_ip(x) localhost":                "DNS",
		},
		finding.ExpressionMisleading: {
			"hdr(x)":                     "no pattern",
			"hdr(x) -i":                  "no pattern",
			"hdr(x) --":                  "no pattern",
			"path /a || path /b":         "operator",
			"path /a or /b":              "operator",
			"path /a { src 10.0.0.1 }":   "operator",
			"path ! /a":                  "operator",
			"hdr(host) a path_beg /a":    "second fetch",
			"path /a !hdr(x) b":          "second fetch",
			"hdr(x) a -i":                "flag",
			"hdr(x) -m found a":          "ignore",
			"ssl_fc true":                "ignore",
			"status 200":                 "response",
			"res.hdr(x) a":               "response",
			"req.ssl_sni a.example.test": "raw TCP",
		},
	} {
		for text, cause := range cases {
			got := Inspect(text)
			if got == nil || got.Warning || got.Code != code || !strings.Contains(got.Cause, cause) || got.Fix == "" {
				t.Errorf("Inspect(%q) = %+v; want the error %s about %q", text, got, code, cause)
			}
		}
	}
}

func TestWarnings(t *testing.T) {
	for text, cause := range map[string]string{
		"path_beg,lower /a":       `no longer matches by "beg"`,
		"path_beg api":            "start with '/'",
		"hdr(x) a method GET":     "second fetch",
		"hdr(x) !a":               "negates nothing",
		"src_port gt":             "no number",
		"req.body_param(a) b":     "body",
		"path -m beg /a/b other/": "start with '/'",
	} {
		if got := Inspect(text); got == nil || !got.Warning || !strings.Contains(got.Cause, cause) {
			t.Errorf("Inspect(%q) = %+v; want a warning about %q", text, got, cause)
		}
	}
}

// spell writes a word in another way that HAProxy reads as the same.
func spell(text string) string {
	var spelled strings.Builder
	for i := range len(text) {
		fmt.Fprintf(&spelled, `\x%02x`, text[i])
	}
	return spelled.String()
}

func FuzzInspect(f *testing.F) {
	for _, seed := range []string{
		`hdr(x) -i "a b" 'c$' d\ e`, `path_reg ^/a{2}\.(b|c)$`, `path \x2df list`, `src 10.0.0.0/8 ::1`,
		`'path,regsub("a)",b),map(x)' a`, `hdr(x) "${A}" # b`, "req.hdr(x) debug", `hdr(x) -- -f`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		problem := Inspect(text)
		words, unsplit := split(text)
		if unsplit != nil {
			if problem == nil || problem.Warning {
				t.Fatalf("%q passes, but cannot be split: %+v", text, unsplit)
			}
			return
		}
		if strings.ContainsAny(text, "\n\r\x00") {
			t.Fatalf("%q would end its line early", text)
		}
		var spelled []string
		for _, w := range words {
			spelled = append(spelled, spell(w.Text))
		}
		line := strings.Join(spelled, " ")
		if again, _ := split(line); !slices.Equal(texts(again), texts(words)) {
			t.Fatalf("%q is %q, but spelled in hex it is %q", text, texts(words), texts(again))
		}
		if problem == nil || problem.Code == finding.ExpressionMisleading {
			return // Quoting may settle a doubt.
		}
		if other := Inspect(line); other == nil || other.Code != problem.Code {
			t.Fatalf("%q is refused with %+v, but spelled in hex with %+v", text, problem, other)
		}
	})
}
