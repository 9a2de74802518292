package haproxycfg

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// PolicyMap holds what actions refer to, the actions of rules, and the guards of restricted routes.
	PolicyMap = "policies.map"
	// UsersMap holds the users of basic auth. Its values are credentials.
	UsersMap = "users.map"
	// ClosedKey makes a running worker that has it in its PolicyMap answer every request with 503.
	ClosedKey = guardsPrefix
	// MaxEntryWord bounds the key and the value of a map's entry. No entry has both long, so a
	// command stays well below the 15 KB at which a session hangs.
	MaxEntryWord = 8192
)

// What the keys of PolicyMap start with. All but those of ranges end in a slash.
const (
	guardsPrefix  = "guards:"  // LISTENER/: it has a restricted route
	hostPrefix    = "host:"    // LISTENER:HOST/: so has this host
	sentPrefix    = "sent:"    // LISTENER:HOST/PATH/: a restricted route, with its depth
	readPrefix    = "read:"    // the same, in the one form of all its spellings
	taskPrefix    = "task:"    // LISTENER:BACKEND/PATH/: the same again, as the backend's tasks see it
	rulePrefix    = "rule:"    // ACL/MATCH/: the action of an ACL that has an expression
	sourcesPrefix = "sources:" // LIST/v4.HEX or LIST/v6.HEX: how an allowed address starts
	headersPrefix = "headers:" // LIST/: "&name=value&removed&"
	secretPrefix  = "secret:"  // LIST/: the same, for one ACL, with a credential among the values

	// cryptMark stands in place of a salt for a user who is in the config's userlist.
	cryptMark = "crypt"
	// usualGrowth is what a policy may add to a message within the room that HAProxy leaves by default.
	usualGrowth = 512
)

// Shared is sections that several ACLs may need alike. A group has them while any of its ACLs does.
type Shared struct {
	// Name tells it from others, with which it has no section in common.
	Name string
	// Render makes the sections, which are the group's.
	Render func() []*typesv1.Section
}

// IsSecretEntry reports whether the value of a map's entry holds a credential.
func IsSecretEntry(file, key string) bool {
	return file == UsersMap || file == PolicyMap && strings.HasPrefix(key, secretPrefix)
}

func sharedSection(s *typesv1.Section) Shared {
	return Shared{Name: s.GetKey(), Render: func() []*typesv1.Section { return []*typesv1.Section{s} }}
}

func entrySection(file, comment string, entry *haproxyv1.MapEntry) *typesv1.Section {
	if comment != "" {
		comment = "# " + comment + "\n"
	}
	return &typesv1.Section{Key: mapsKey + file + "/" + entry.GetKey(), File: file, Text: comment + MapEntryText(entry), Facts: pack(entry)}
}

func sharedEntry(key, value string) Shared {
	return Shared{Name: key, Render: func() []*typesv1.Section {
		return []*typesv1.Section{entrySection(PolicyMap, "", &haproxyv1.MapEntry{Key: key, Value: value})}
	}}
}

// PolicyParts renders what an ACL needs on some listeners beside its routes: sections of its own,
// and those that it may share.
func PolicyParts(acl *registryv1.Acl, lookup routing.AppLookup, listeners []string) (own []*typesv1.Section, shared []Shared) {
	if routing.IsPlain(acl) || len(listeners) == 0 {
		return nil, nil
	}
	policy, name := acl.GetPolicy(), record.NameOf(acl).String()
	action, entries := actionOf(acl, lookup)
	if route := routing.Routes(acl)[0]; route.Expression != "" {
		value := action.on(route, policy).String()
		own = append(own, entrySection(PolicyMap, name, &haproxyv1.MapEntry{Key: ruleKey(acl), Value: value}))
		if Restricts(value) {
			// For an earlier form of the rule, which is held back or has not been reloaded away yet.
			own = append(own, entrySection(PolicyMap, name, &haproxyv1.MapEntry{Key: anyRuleKey(acl.GetId()), Value: value}))
		}
	}
	if action != closed() {
		var headers []*typesv1.Section
		headers, shared = headerParts(acl, entries, listeners)
		own = slices.Concat(own, users(acl), headers)
	}
	for _, s := range own {
		s.Record = name
	}
	if key := action[sourcesField]; key != "" {
		shared = append(shared, Shared{Name: key, Render: func() []*typesv1.Section { return sources(key, policy) }})
	}
	if routing.Restricted(policy) {
		for _, listener := range listeners {
			shared = append(shared, guards(acl, lookup, listener)...)
		}
	}
	return own, shared
}

func anyRuleKey(aclID string) string { return rulePrefix + Identifier(aclID) + "/" }

// ruleKey changes with what the rule matches, so that a looser policy for other requests does not
// reach a worker that still has the rule for the old ones.
func ruleKey(acl *registryv1.Acl) string {
	hosts, expression := routing.Match(acl)
	return anyRuleKey(acl.GetId()) + digest(slices.Concat(hosts, acl.GetPaths(), []string{expression})...) + "/"
}

// depthOf counts from 1, so that 0 can stand for no entry: HAProxy 2.6.12 cannot subtract from a negative number.
func depthOf(path string) string { return strconv.Itoa(routing.Depth(path) + 1) }

func guards(acl *registryv1.Acl, lookup routing.AppLookup, listener string) (shared []Shared) {
	read := func(path string) string {
		form, _ := routing.ReadPath(path)
		return strings.ReplaceAll(routing.Escape(form), "%2F", "/") + "/"
	}
	for _, route := range routing.LiveRoutes(acl, listener) {
		host, depth := listener+":"+route.Host, depthOf(route.Path)
		shared = append(shared, sharedEntry(guardsPrefix+listener+"/", "on"), sharedEntry(hostPrefix+host+"/", "on"),
			sharedEntry(sentPrefix+host+route.Path+"/", depth), sharedEntry(readPrefix+host+read(route.Path), depth))
		path := routing.TaskPath(acl.GetPolicy(), route)
		for _, share := range routing.Shares(acl) {
			shared = append(shared, sharedEntry(taskPrefix+listener+":"+backendOf(share, lookup)+read(path), depthOf(path)))
		}
	}
	return shared
}

func sourcesKey(policy *registryv1.Policy) string {
	if len(policy.GetAllowSources()) == 0 {
		return ""
	}
	return sourcesPrefix + digest(slices.Sorted(slices.Values(policy.GetAllowSources()))...) + "/"
}

// sources spells ranges as the starts of addresses in hex, since HAProxy cannot look an address up
// in one of many lists. A range that ends within a digit takes up to eight entries.
func sources(list string, policy *registryv1.Policy) (sections []*typesv1.Section) {
	seen := map[string]bool{}
	for _, text := range slices.Sorted(slices.Values(policy.GetAllowSources())) {
		allowed, err := routing.ParseRange(text)
		if err != nil {
			continue
		}
		for _, start := range hexStarts(allowed) {
			if !seen[start] {
				seen[start] = true
				sections = append(sections, entrySection(PolicyMap, "", &haproxyv1.MapEntry{Key: list + start, Value: allowed.String()}))
			}
		}
	}
	return sections
}

func hexStarts(allowed netip.Prefix) []string {
	const digits = "0123456789ABCDEF"
	family, hex := "v6.", fmt.Sprintf("%X", allowed.Addr().AsSlice())
	if allowed.Addr().Is4() {
		family = "v4."
	}
	whole, rest := allowed.Bits()/4, allowed.Bits()%4
	if rest == 0 {
		return []string{family + hex[:whole]}
	}
	var starts []string
	for _, digit := range digits[strings.IndexByte(digits, hex[whole]):][:1<<(4-rest)] {
		starts = append(starts, family+hex[:whole]+string(digit))
	}
	return starts
}

func usersKey(acl *registryv1.Acl) string {
	var names []string
	for _, user := range acl.GetPolicy().GetBasicAuth().GetUsers() {
		names = append(names, user.GetName())
	}
	slices.Sort(names)
	return "users:" + digest(append(names, acl.GetId())...) + "/"
}

// users leaves out those whose hash is masked or malformed, who then cannot log in.
func users(acl *registryv1.Acl) (sections []*typesv1.Section) {
	name, list := record.NameOf(acl).String(), usersKey(acl)
	for _, user := range acl.GetPolicy().GetBasicAuth().GetUsers() {
		hash, escaped := user.GetPasswordHash(), routing.Escape(user.GetName())
		salt, sum, ok := routing.SaltedHash(hash)
		if !ok && routing.CheckCryptHash(hash) != nil {
			continue
		}
		if !ok {
			// The login in the userlist changes with the hash, so a worker that has the old one knows nobody.
			salt, sum = cryptMark, digest(name, escaped, hash)
			const line = "  # %s, %s\n  user %s password %s\n"
			sections = append(sections, &typesv1.Section{
				Key: userlistKey + name + " " + escaped, File: ConfigFile,
				Text: fmt.Sprintf(line, name, escaped, sum, hash), MaskedText: fmt.Sprintf(line, name, escaped, routing.Mask, routing.Mask),
			})
		}
		s := entrySection(UsersMap, name, &haproxyv1.MapEntry{Key: list + escaped, Value: salt + "+" + sum})
		s.MaskedText = entrySection(UsersMap, name, &haproxyv1.MapEntry{Key: list + escaped, Value: routing.Mask}).GetText()
		sections = append(sections, s)
	}
	return sections
}

// Shut returns entries for the PolicyMap of a worker that lacks a rule, if the section is a rule
// that keeps clients out. With them the guards take even the rule's own spelling of its paths for
// another, so that its requests are refused and do not go on to a wider route.
func Shut(sections *section.Set, s *typesv1.Section) (entries []*haproxyv1.MapEntry) {
	if !s.GetFacts().MessageIs((*haproxyv1.Rule)(nil)) {
		return nil
	}
	listener, backend, routes := RoutesOf(s)
	if _, policies := Destinations(sections, s, backend); !slices.Contains(policies, "sources") && !slices.Contains(policies, "auth") {
		return nil
	}
	for _, route := range routes {
		entries = append(entries, &haproxyv1.MapEntry{Key: sentPrefix + listener + ":" + routeKey(route), Value: "0"})
	}
	return entries
}

// Closed returns what to serve in place of a restricted route or action that failed its check:
// the same entry, answering 503. It is nil for any other section. An earlier form, or none, could
// let requests past the restriction.
func Closed(s *typesv1.Section) *typesv1.Section {
	entry := factsOf[haproxyv1.MapEntry](s)
	if entry == nil || !Restricts(entry.GetValue()) {
		return nil
	}
	entry.Value = closed().String()
	form := entrySection(s.GetFile(), s.GetRecord(), entry)
	form.Record = s.GetRecord()
	return form
}

// WithPolicyOf returns a rule's earlier form as it is to be served in place of the newest. Its own
// entry in the PolicyMap went with what it matched, and without one it would send requests on with
// no split or policy. So it looks up the newest form's, unless it finds the one for any form.
// Any other section is returned as it is. Has reports whether the group has a section.
func WithPolicyOf(earlier, newest *typesv1.Section, has func(key string) bool) *typesv1.Section {
	text := earlier.GetText()
	at, lookup := ruleLookup.FindStringSubmatchIndex(text), ruleLookup.FindStringSubmatch(newest.GetText())
	if at == nil || lookup == nil {
		return earlier
	}
	if anyForm := mapsKey + PolicyMap + "/" + lookup[1]; has(anyForm) || !has(anyForm+lookup[2]) {
		return earlier
	}
	form := record.Shallow(earlier)
	form.Text = text[:at[4]] + lookup[2] + text[at[5]:]
	return form
}
