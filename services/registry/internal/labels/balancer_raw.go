package labels

import (
	"regexp"
	"strings"
)

var (
	// templateName matches the labels that replace a piece of marathon-lb's config.
	templateName = regexp.MustCompile(`_(HEAD|OPTIONS|GLUE)$|^BACKEND_REDIRECT_HTTP_TO_HTTPS`)
	// harmlessLine matches the directives that turn no client away. Any other line may.
	harmlessLine = regexp.MustCompile(`^(#.*|((no )?option|timeout|balance|mode|frontend|backend|server|default-server|check|cookie|hash-type|` +
		`retries|maxconn|fullconn|compression|log|http-check|tcp-check|http-reuse|reqadd|rspadd|rspi?del|rspi?rep|` +
		`http-(request|response) (set|add|del|replace)-header)(\s.*)?|` +
		`bind \{bindAddr\}:\{servicePort\}(\{sslCert\})?(\{bindOptions\})?|use_backend \{backend\})?$`)
	restrictingBind = regexp.MustCompile(`(^|\s)(verify|ca-file|ca-verify-file|crl-file|interface|namespace)(\s|$)`)
)

// refuse reports a label that is not supported.
func (b *balancerPort) refuse(name string) {
	label, value := b.take(name)
	switch {
	case name == "BACKEND_WEIGHT":
		b.unsupported(label, "routes have no order of their own: the longest path wins", "remove the label")
	case name == "HTTP_BACKEND_REVPROXY_PATH":
		b.unsupported(label, "Location headers are turned back only to the path that requests lose", "give it the value of "+balancerLabel(b.index, "HTTP_BACKEND_PROXYPASS_PATH"))
	case name == "HTTP_BACKEND_REDIR":
		b.unsupported(label, "the root is not redirected", "have the app redirect it")
	case name == "BIND_OPTIONS" && restrictingBind.MatchString(value):
		b.withhold(label, "bind options are not supported, and these limit who can connect")
	case name == "BIND_OPTIONS":
		b.unsupported(label, "bind options are not supported", "see the group's servicePorts")
	case !templateName.MatchString(name) || restrictingName.MatchString(name):
		b.unknown(label, name, value, "the label is not supported")
	case harmless(value):
		b.unsupported(label, "raw HAProxy text in a label is not used", "remove the label")
	default:
		b.withhold(label, "raw HAProxy text in a label is not used, and this may restrict access")
	}
}

func harmless(text string) bool {
	for line := range strings.Lines(text) {
		if !harmlessLine.MatchString(strings.TrimSpace(line)) {
			return false
		}
	}
	return true
}
