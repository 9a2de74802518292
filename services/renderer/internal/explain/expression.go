package explain

import (
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxywords"
	"github.com/rattan-dev/rattan/internal/routing"
)

// truth is ordered so that min is "and", and max is "or".
type truth int

const (
	no truth = iota
	maybe
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

var (
	// fetchPattern has a fetch, a suffix that names its way of matching, one plain argument and one converter.
	fetchPattern = regexp.MustCompile(`^([a-z_.]+?)(?:_(beg|end|sub|reg|dir|dom))?(?:\(([\w.-]+)\))?(?:,(lower|upper))?$`)
	// unlikeInPCRE is what Go takes, but PCRE reads otherwise in some release.
	unlikeInPCRE = regexp.MustCompile(`\{\s*,|\{[0-9,]*\s|\\[vpP0-9]|\(\?[a-zA-Z]*U`)
)

// test is an expression taken apart.
type test struct {
	fetch, argument, converter, method string
	anyCase                            bool
	patterns                           []string
}

// matches evaluates the common expressions. For all others, it is maybe.
func (r *request) matches(expression string) truth {
	words, fault := haproxywords.Split(expression)
	if fault != nil {
		return maybe
	}
	return r.matchesWords(words)
}

func (r *request) matchesWords(words []haproxywords.Word) truth {
	t, ok := parseTest(words)
	if !ok {
		return maybe
	}
	if bare := t.argument+t.converter+t.method == "" && !t.anyCase; bare {
		switch t.fetch {
		case "always_true", "always_false":
			return truthOf(t.fetch == "always_true")
		case "ssl_fc":
			return truthOf(r.tls)
		case "method":
			return truthOf(slices.Contains(t.patterns, r.method))
		case "src":
			return r.comesFrom(t.patterns)
		}
	}
	samples, known := r.samples(t)
	if !known || t.converter != "" && t.method == "" {
		return maybe
	}
	if t.method == "found" {
		return truthOf(len(samples) > 0)
	}
	result := no
	for _, sample := range samples {
		for _, pattern := range t.patterns {
			result = max(result, t.compare(sample, pattern))
		}
	}
	return result
}

func parseTest(words []haproxywords.Word) (t test, ok bool) {
	for _, word := range words {
		t.patterns = append(t.patterns, word.Text)
	}
	if len(words) == 0 || !fetchPattern.MatchString(t.patterns[0]) {
		return t, false
	}
	parts := fetchPattern.FindStringSubmatch(t.patterns[0])
	t.fetch, t.argument, t.converter, t.patterns = parts[1], parts[3], parts[4], t.patterns[1:]
	// A converter takes the suffix's meaning away.
	if t.converter == "" {
		t.method = parts[2]
	}
	for len(t.patterns) > 0 && strings.HasPrefix(t.patterns[0], "-") {
		flag := t.patterns[0]
		switch t.patterns = t.patterns[1:]; {
		case flag == "--":
			return t, true
		case flag == "-i":
			t.anyCase = true
		case flag == "-m" && len(t.patterns) > 0:
			t.method, t.patterns = t.patterns[0], t.patterns[1:]
		case flag != "-n":
			return t, false
		}
	}
	return t, true
}

func (r *request) comesFrom(ranges []string) truth {
	if !r.client.IsValid() {
		return maybe
	}
	if within(ranges, r.client) {
		return yes
	}
	// HAProxy takes more spellings, and finds an IPv4 address within some IPv6 ones.
	if r.client.Is6() && within([]string{"::/96", "2002::/16"}, r.client) ||
		slices.ContainsFunc(ranges, func(text string) bool { _, err := routing.ParseRange(text); return err != nil }) {
		return maybe
	}
	return no
}

// samples returns what a fetch gives, where that is sure.
func (r *request) samples(t test) (samples []string, known bool) {
	_, query, hasQuery := strings.Cut(r.target, "?")
	header := textproto.CanonicalMIMEHeaderKey(t.argument)
	lines, sure := r.headers[header], !slices.Contains(r.unsure, header)
	if t.argument == "" {
		switch t.fetch {
		case "path":
			return []string{r.path()}, true
		case "base":
			return []string{r.headers.Get("Host") + r.path()}, true
		case "url":
			// In HTTP/2 it has the scheme and the host too.
			return []string{r.target}, !r.tls
		case "query":
			if hasQuery {
				samples = []string{query}
			}
			return samples, true
		}
		return nil, false
	}
	switch t.fetch {
	case "hdr", "req.hdr":
		values := listed(lines)
		return values, sure && !slices.ContainsFunc(values, func(value string) bool { return value == "" || strings.Contains(value, `"`) })
	case "req.fhdr":
		return lines, sure
	case "cook", "req.cook":
		cookies := strings.ReplaceAll(strings.Join(r.headers["Cookie"], ";"), "; ", ";")
		values := valuesOf(t.argument, strings.Split(cookies, ";"))
		return values, !strings.ContainsAny(cookies, "\",$ \t") && !slices.Contains(values, "")
	case "urlp", "url_param":
		return valuesOf(t.argument, strings.Split(query, "&")), !strings.ContainsAny(query, ";?")
	}
	return nil, false
}

func valuesOf(name string, pairs []string) (values []string) {
	for _, pair := range pairs {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

func (t test) compare(sample, pattern string) truth {
	if strings.ContainsFunc(sample+pattern, func(c rune) bool { return c < ' ' || c > '~' }) {
		return maybe
	}
	switch t.converter {
	case "lower":
		sample = strings.ToLower(sample)
	case "upper":
		sample = strings.ToUpper(sample)
	}
	if t.method == "reg" {
		return matchesRegexp(sample, pattern, t.anyCase)
	}
	if t.anyCase {
		sample, pattern = strings.ToLower(sample), strings.ToLower(pattern)
	}
	switch t.method {
	case "", "str":
		return truthOf(sample == pattern)
	case "beg":
		return truthOf(strings.HasPrefix(sample, pattern))
	case "end":
		return truthOf(strings.HasSuffix(sample, pattern))
	case "sub":
		return truthOf(strings.Contains(sample, pattern))
	case "dir":
		return hasPart(sample, pattern, "/?")
	case "dom":
		return hasPart(sample, pattern, "/?.:")
	}
	return maybe
}

func matchesRegexp(sample, pattern string, anyCase bool) truth {
	if anyCase {
		pattern = "(?i)" + pattern
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil || unlikeInPCRE.MatchString(pattern) {
		return maybe
	}
	return truthOf(compiled.MatchString(sample))
}

// hasPart looks for a pattern that has a delimiter, or an end of the sample, on each side.
func hasPart(sample, pattern, delimiters string) truth {
	if pattern = strings.Trim(pattern, delimiters); pattern == "" {
		return maybe
	}
	edge := "[" + delimiters + "]"
	return matchesRegexp(sample, "(^|"+edge+")"+regexp.QuoteMeta(pattern)+"("+edge+"|$)", false)
}
