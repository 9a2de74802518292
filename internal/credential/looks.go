// Package credential guesses which values are credentials. Registries mask those in records, and
// renderers in what they render, so both must guess alike.
package credential

import (
	"regexp"
	"slices"
	"strings"
)

// All are matched against lower case.
var (
	secretKey = regexp.MustCompile(`passw|passphrase|secret|token|credential|webhook|userlist|(basic|digest)auth|(api|access|private|signing|license)[^a-z]?key|` +
		`(db|user|admin|root|sql|smtp|mail)(pass|pwd)|(^|[^a-z])(pass|pwd|pw|key|auth|authorization|salt|dsn)($|[^a-z])`)
	// secretHeader is what names a credential only in a header's name.
	secretHeader = regexp.MustCompile(`cookie|session|signature|authentication|jwt|hmac`)
	secretValue  = regexp.MustCompile(`://[^/@\s]*:\S+@|^[^\s:/@]+:\S+@(tcp|unix)\(|private key-----|^(bearer|basic) \S{16,}$|` +
		`\$(1|2[abxy]?|5|6|y|apr1)\$\S{8}|\suser\s+\S+\s+(insecure-)?password\s|` +
		`(passw(or)?d|pwd|secret|token|(api|access|account)[^a-z]?key)["']?\s*[=:]\s*\S`)
)

// Looks reports whether an env or label entry looks like a credential, by its key or its value.
func Looks(key, value string) bool {
	if value == "" {
		return false
	}
	if secretKey.MatchString(strings.ToLower(key)) {
		return true
	}
	// Values can be long, and each match has one of these, which are a hundred times quicker to find.
	value = strings.ToLower(value)
	signs := []string{"@", "$", "key", "bearer ", "basic ", "passw", "pwd", "secret", "token"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(value, sign) }) && secretValue.MatchString(value)
}

// InHeader is Looks for an HTTP header. The letter case of its name makes no difference.
func InHeader(name, value string) bool {
	name = strings.ToLower(name)
	// These hold none, though "token:80" and Access-Control-Allow-Credentials look so.
	if name == "host" || strings.HasPrefix(name, "access-control-") {
		return false
	}
	return value != "" && secretHeader.MatchString(name) || Looks(name, value)
}
