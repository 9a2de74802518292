package expression

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/haproxyexec"
)

const preamble = "defaults\n  mode http\n  timeout client 1s\n  timeout connect 1s\n  timeout server 1s\nfrontend f\n  bind 127.0.0.1:1\n"

func writeConfig(t *testing.T, text string) (program, path string) {
	t.Helper()
	program, err := haproxyexec.Find("")
	if err != nil {
		t.Fatal(err)
	}
	path = filepath.Join(t.TempDir(), "haproxy.cfg")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return program, path
}

// HAProxy's ".warning" prints its one word as it was read, and refuses a second.
func TestSplitAgreesWithHAProxy(t *testing.T) {
	pieces := []string{"a", "x", "4", "é", " ", " ", "\t", `"`, `"`, "'", "'", `\`, `\`, "#", "$", "{", "-", "t", `\x41`}
	random := rand.New(rand.NewPCG(1, 2))
	var config strings.Builder
	var lines, want []string
	for len(want) < 2000 {
		var line strings.Builder
		for range 1 + random.IntN(12) {
			line.WriteString(pieces[random.IntN(len(pieces))])
		}
		words, problem := split(line.String())
		if problem != nil {
			continue
		}
		if len(words) == 1 {
			fmt.Fprintf(&config, ".warning <%s\n", strings.TrimLeft(line.String(), " \t"))
			lines, want = append(lines, line.String()), append(want, words[0].Text)
		}
	}
	program, path := writeConfig(t, preamble+config.String())
	output, err := haproxyexec.Check(t.Context(), program, path)
	if err != nil {
		t.Fatal(err)
	}
	got := regexp.MustCompile(`(?m)\]: '<(.*)'\.$`).FindAllStringSubmatch(output, -1)
	if len(got) != len(want) {
		t.Fatalf("HAProxy printed %d words, want %d:\n%.1000s", len(got), len(want), output)
	}
	for i := range want {
		if got[i][1] != want[i] {
			t.Errorf("%q is %q to HAProxy, and %q to us", lines[i], got[i][1], want[i])
		}
	}
}

// keywords returns the lines of one of the lists that HAProxy prints of itself.
func keywords(t *testing.T, list, pattern string) [][]string {
	t.Helper()
	program, path := writeConfig(t, preamble)
	ctx, cancel := context.WithTimeout(t.Context(), haproxyexec.CheckTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, "-dK"+list, "-q", "-c", "-f", path).Output()
	found := regexp.MustCompile(pattern).FindAllStringSubmatch(string(output), -1)
	if err != nil || len(found) < 50 {
		t.Fatalf("found %d keywords in %.300q: %v", len(found), output, err)
	}
	return found
}

func TestFetchTypesAgreeWithHAProxy(t *testing.T) {
	kinds := map[string]kind{"bool": boolean, "ipv4": address, "ipv6": address, "addr": address, "str": plain, "bin": plain, "sint": plain, "meth": plain}
	for _, fetch := range keywords(t, "smp", `(?m)^\s*\[[ Y.]+\] ([^(:\s]+).*: (\w+)$`) {
		if got := fetchKind(fetch[1]); got != unlisted && got != kinds[fetch[2]] {
			t.Errorf("%s gives %s, but is listed as kind %d", fetch[1], fetch[2], got)
		}
	}
}

func TestAclKeywordsAgreeWithHAProxy(t *testing.T) {
	for _, keyword := range keywords(t, "acl", `(?m)^\s*(\S+) = \S+ -m (\w+)$`) {
		method, isKeyword := keywordMethod(keyword[1])
		if fetchKind(keyword[1]) != unlisted && (!isKeyword || method != keyword[2]) {
			t.Errorf("%s matches by %s, but is listed with %q", keyword[1], keyword[2], method)
		}
	}
}

// A converter that is not known could hide among the patterns.
func TestEveryConverterOfHAProxyIsKnown(t *testing.T) {
	for _, converter := range keywords(t, "cnv", `(?m)^\s*([^(:\s]+).*: \w+ => \w+$`) {
		if !isConverter(converter[1]) {
			t.Errorf("%s is neither allowed nor refused with a reason", converter[1])
		}
	}
}
