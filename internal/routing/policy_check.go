package routing

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const (
	// MaxHeaderBytes bounds the names and percent-encoded values of one direction's header
	// changes, which are one entry of a map.
	MaxHeaderBytes = 7000

	maxPasswordBytes = 512
	// HAProxy works out each crypt(3) hash whenever it loads or checks a config.
	maxCryptUsers = 50
)

var (
	headerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	// spelledFetch is the start of an expression that looks at the path or the host as they were sent.
	spelledFetch = regexp.MustCompile(`(?i)^["']?(path|base|url(_(beg|dir|dom|end|len|reg|sub))?\b|capture\.req\.uri|(req\.)?f?hdr\w*\(host\b)`)
)

// MatchesSpelling reports whether a client can miss an ACL's expression by another spelling of the same URL.
func MatchesSpelling(acl *registryv1.Acl) bool {
	_, expression := Match(acl)
	return spelledFetch.MatchString(expression)
}

type policyCheck struct{ faults []*FieldError }

func (c *policyCheck) note(err error, field string, arguments ...any) {
	if err != nil {
		c.faults = append(c.faults, &FieldError{Field: "policy." + fmt.Sprintf(field, arguments...), Err: err})
	}
}

// CheckPolicy returns what keeps proxies from carrying out an ACL's policy. No error repeats a credential.
func CheckPolicy(acl *registryv1.Acl) []*FieldError {
	policy, c := acl.GetPolicy(), &policyCheck{}
	if policy == nil {
		return nil
	}
	for i, text := range policy.GetAllowSources() {
		_, err := ParseRange(text)
		c.note(about(text, err), "allowSources[%d]", i)
	}
	if limit := policy.GetRateLimit(); limit != nil && !slices.Contains(RatePeriods(), RatePeriod(limit)) {
		c.note(fmt.Errorf("%s is not 1s, 10s, 1m or 1h", RatePeriod(limit)), "rateLimit.period")
	}
	c.checkAuth(policy.GetBasicAuth())
	c.checkRewrite(acl)
	c.checkHeaders("requestHeaders", policy.GetRequestHeaders())
	c.checkHeaders("responseHeaders", policy.GetResponseHeaders())
	if _, byHand := HeaderValues(policy.GetResponseHeaders())["strict-transport-security"]; byHand && policy.GetHsts() != nil {
		c.note(errors.New("responseHeaders changes Strict-Transport-Security too"), "hsts")
	}
	if Private(policy) && MatchesSpelling(acl) {
		c.faults = append(c.faults, &FieldError{Field: "expression", Err: errors.New("it matches the URL as it is spelled, so another spelling would get round the restriction; use hosts and paths")})
	}
	for i, path := range acl.GetPaths() {
		if Restricted(policy) || policy.GetRewrite() != nil {
			if err := checkReadable(path); err != nil && CheckPath(path) == nil {
				c.faults = append(c.faults, &FieldError{Field: fmt.Sprintf("paths[%d]", i), Err: about(path, err)})
			}
		}
	}
	return c.faults
}

func about(text string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.100q is not valid: %w", text, err)
}

func checkReadable(path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	if _, ok := ReadPath(strings.TrimSuffix(path, "/")); !ok {
		return errors.New(`tasks could read it in several ways, as with a "%" that starts no escape, so proxies would refuse its requests`)
	}
	return nil
}

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }

func (c *policyCheck) checkAuth(auth *registryv1.BasicAuth) {
	if strings.ContainsAny(auth.GetRealm(), `"\`) || hasControl(auth.GetRealm()) {
		c.note(errors.New("it has a quote, a backslash or a control character"), "basicAuth.realm")
	}
	seen, crypted := map[string]bool{}, 0
	for i, user := range auth.GetUsers() {
		name, password, hash := user.GetName(), user.GetPassword(), user.GetPasswordHash()
		switch {
		case strings.Contains(name, ":") || hasControl(name):
			c.note(errors.New("it has a colon or a control character, which basic auth cannot carry"), "basicAuth.users[%d].name", i)
		case seen[name]:
			c.note(fmt.Errorf("%q is listed twice", name), "basicAuth.users[%d].name", i)
		}
		seen[name] = true
		_, _, isSalted := SaltedHash(hash)
		switch {
		case hasControl(password):
			c.note(errors.New(`it has a line break or another control character; in YAML, "|-" leaves the last line break out`), "basicAuth.users[%d].password", i)
		case len(password) > maxPasswordBytes:
			c.note(fmt.Errorf("it is longer than %d bytes", maxPasswordBytes), "basicAuth.users[%d].password", i)
		case hash == "" || hash == Mask:
		case password != "" && password != Mask:
			c.note(errors.New("the user has both password and passwordHash"), "basicAuth.users[%d].password", i)
		case !isSalted:
			c.note(CheckCryptHash(hash), "basicAuth.users[%d].passwordHash", i)
			crypted++
		}
	}
	if crypted > maxCryptUsers {
		c.note(fmt.Errorf("%d users have a passwordHash, and the most is %d; give the others a password", crypted, maxCryptUsers), "basicAuth.users")
	}
}

func (c *policyCheck) checkRewrite(acl *registryv1.Acl) {
	rewrite := acl.GetPolicy().GetRewrite()
	if rewrite == nil {
		return
	}
	if to := rewrite.GetTo(); to != "" {
		c.note(about(to, checkReadable(to)), "rewrite.to")
	}
	if _, expression := Match(acl); expression != "" && len(acl.GetPaths()) > 1 {
		c.note(errors.New("an ACL with an expression can rewrite only one path; write an ACL for each"), "rewrite")
	}
	from := rewrite.GetFrom()
	if from == "" {
		if len(acl.GetPaths()) == 0 && strings.Trim(rewrite.GetTo(), "/") == "" {
			c.note(errors.New("it would change nothing, since the ACL has no paths to strip; give from or to"), "rewrite")
		}
		return
	}
	prefix, err, used := strings.TrimSuffix(from, "/"), checkReadable(from), false
	for _, path := range orAny(acl.GetPaths()) {
		path = strings.TrimSuffix(path, "/")
		// Tasks would see the route under two prefixes, and guards know one.
		if err == nil && path != "" && path != prefix && Within(prefix, path) && Restricted(acl.GetPolicy()) {
			err = fmt.Errorf("it is only a part of the restricted path %s; give that part an ACL of its own", path)
		}
		used = used || Within(path, prefix) || Within(prefix, path)
	}
	if err == nil && !used {
		err = errors.New("no request for the ACL's paths starts with it")
	}
	c.note(about(from, err), "rewrite.from")
}

func (c *policyCheck) checkHeaders(field string, changes *registryv1.HeaderChanges) {
	seen := map[string]bool{}
	check := func(name string) error {
		lower := strings.ToLower(name)
		switch {
		case !headerName.MatchString(name):
			return errors.New("a header's name has 1 to 64 ASCII letters, digits, '-' and '_', and no colon")
		case slices.Contains([]string{"connection", "content-length", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}, lower):
			return errors.New("proxies need that header to tell one message from the next")
		case seen[lower]:
			return errors.New("it is named twice; letter case makes no difference")
		}
		seen[lower] = true
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(changes.GetSet())) {
		value, err := changes.GetSet()[name], about(name, check(name))
		switch {
		case err != nil:
			c.note(err, "%s.set", field)
		case hasControl(value):
			c.note(errors.New(`it has a line break or another control character; in YAML, ">-" folds lines into one`), "%s.set.%s", field, name)
		case strings.EqualFold(name, "host") && !soundHost.MatchString(hostPort.ReplaceAllString(value, "")), strings.EqualFold(name, "host") && value == "":
			c.note(errors.New("it is no host name or address, with or without a port"), "%s.set.%s", field, name)
		}
	}
	for i, name := range changes.GetRemove() {
		err := check(name)
		if strings.EqualFold(name, "host") {
			err = errors.New("a request needs it")
		}
		c.note(about(name, err), "%s.remove[%d]", field, i)
	}
	if size := HeaderBytes(changes); size > MaxHeaderBytes {
		c.note(fmt.Errorf("its names and values take %d bytes once percent-encoded, and the most is %d", size, MaxHeaderBytes), "%s", field)
	}
}

// HeaderValues returns some changes by their names in lower case, with nil for a header to remove.
func HeaderValues(changes *registryv1.HeaderChanges) map[string]*string {
	values := map[string]*string{}
	for _, name := range changes.GetRemove() {
		values[strings.ToLower(name)] = nil
	}
	for name, value := range changes.GetSet() {
		values[strings.ToLower(name)] = &value
	}
	return values
}

// Escape spells any text in characters that mean nothing to HAProxy, whose url_dec gives it back.
func Escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
