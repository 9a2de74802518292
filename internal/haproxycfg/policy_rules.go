package haproxycfg

import (
	"fmt"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// The rules here are the same whatever the ACLs are: all that varies comes from maps. So a policy
// needs no reload, and a request costs the same however many there are. In the texts, <NAME> is
// filled in by policyRules.

const (
	frontendHeaders = "/4-header/"
	frontendUse     = "/5-use"
	tablesKey       = "5-policy/1-tables"
	userlistKey     = "5-policy/2-userlist/"
	roomKey         = "5-policy/3-room"
)

const roomText = `
# A policy adds more to a message than the 1 KiB that HAProxy leaves free in a full buffer.
global
  tune.bufsize 24576
  tune.maxrewrite 9216
`

const entryText = `  # That is all, unless the route has a policy or a split, or the listener has a restricted route.
  acl policy var(txn.backend),field(2,|) -m found
  acl guards str(` + guardsPrefix + `<LISTENER>/),<LOOKUP> -m found
  http-request allow if !policy !guards
  http-after-response allow unless { var(txn.policy) -m found }
  http-request deny deny_status 503 if { str(` + ClosedKey + `),<LOOKUP> -m found }
  http-request set-var(txn.policy) var(txn.backend) if policy
  http-request set-var(req.host) var(txn.route,/),field(1,/)
  http-request set-var(req.wildcard) var(req.host),'regsub("^[^./]+",*)'
  <REFUSE> if guards !{ var(req.host) -m reg -i '` + routing.SoundHost + `' }
  acl hostguards str(` + hostPrefix + `<LISTENER>:),concat(,req.host,/),<LOOKUP> -m found
  acl hostguards str(` + hostPrefix + `<LISTENER>:),concat(,req.wildcard,/),<LOOKUP> -m found
  acl hostguards str(` + hostPrefix + `<LISTENER>:/),<LOOKUP> -m found
  http-request set-var(req.guarded) bool(1) if hostguards
  acl guarded var(req.guarded) -m found
  http-request allow if !policy !guarded
`

// The two halves of routing.ReadPath after the first decoding. The result is percent-encoded, as the
// keys are, and no longer than the longest of them needs.
const (
	decodeAgain = `'regsub("[?\x23]",;,g)','regsub("%(?![0-9a-f]{2})",_,gi)',url_dec`
	fold        = `lower,'regsub("` + routing.Parameters + `",,g)','regsub("[.\x01-\x20]++(*SKIP)[/\x5c]",/,g)','regsub("` + routing.Separators + `",/,g)',bytes(0,2100),url_enc,regsub(%2F,/,g)`
)

const spellingText = `  # Refuse a path that tasks could read as a restricted one which it does not spell.
  http-request set-var(req.rewrite,ifnotempty) <REWRITE>
  acl rewrites var(req.rewrite) -m found
  http-request set-var(req.once) var(txn.path),url_dec if guarded || rewrites
  http-request set-var(req.twice) var(req.once),` + decodeAgain + `
  http-request set-var(req.read) var(req.twice),` + fold + `
  acl unsound var(txn.path) -m reg -i '` + routing.UnsoundPath + `' '` + routing.UnsoundEncoding + `'
  acl unsound var(req.once) -m reg -i '` + routing.UnsoundEncoding + `'
  acl unsound var(req.twice) -m reg -i '` + routing.UnsoundEncoding + `' '` + routing.UnsoundDecoded + `'
  acl target url -m reg -i '` + routing.SoundTarget + `'
  http-request set-var(req.sound) bool(1) if { var(req.read) -m found } target !unsound
  <REFUSE> if guarded !{ var(req.sound) -m found } || rewrites !{ var(req.sound) -m found }
  http-request set-var(req.depth) str(` + readPrefix + `<LISTENER>:),concat(,req.host),concat(,req.read),<DEPTH> if guarded
  <REFUSE> if guarded { str(` + sentPrefix + `<LISTENER>:),concat(,req.host),concat(,txn.path),<DEPTH>,sub(req.depth) lt 0 }
  http-request set-var(req.depth) str(` + readPrefix + `<LISTENER>:),concat(,req.wildcard),concat(,req.read),<DEPTH> if guarded
  <REFUSE> if guarded { str(` + sentPrefix + `<LISTENER>:),concat(,req.wildcard),concat(,txn.path),<DEPTH>,sub(req.depth) lt 0 }
  http-request set-var(req.depth) str(` + readPrefix + `<LISTENER>:),concat(,req.read),<DEPTH> if guarded
  <REFUSE> if guarded { str(` + sentPrefix + `<LISTENER>:),concat(,txn.path),<DEPTH>,sub(req.depth) lt 0 }
  # Some frameworks take the path from these.
  http-request del-header x-original-url if guarded || rewrites
  http-request del-header x-rewrite-url if guarded || rewrites
  http-request allow if !policy
`

const accessText = `  # The policy. What it refers to and is not in the maps refuses the request.
  acl https req.hdr(x-forwarded-proto) -i https
  http-request set-var(txn.hsts,ifnotempty) <HSTS> if https
  http-request set-var(txn.request) <REQUEST>,<LOOKUP>
  http-request set-var(txn.response) <RESPONSE>,<LOOKUP>
  http-request deny deny_status 503 if { <REQUEST> -m len 1: } !{ var(txn.request) -m found } || { <RESPONSE> -m len 1: } !{ var(txn.response) -m found }
  http-request set-var(req.address) src,hex,'regsub("^(0{20}FFFF)?(.{8})$",v4.\2)','regsub("^(.{32})$",v6.\1)'
  http-request set-var(req.client) var(req.address),bytes(0,19)
  <ANSWER> 403 string "This address is not allowed.\n" if { <SOURCES> -m len 1: } !{ <SOURCES>,concat(,req.address),<LOOKUP> -m found }
  acl insecure <HTTPS> -m len 1:
  http-request redirect code 301 location https://%[var(req.host)]<PORT>%[pathq] if insecure !https METH_GET
  http-request redirect code 308 location https://%[var(req.host)]<PORT>%[pathq] if insecure !https
  http-request set-var(req.rate,ifnotempty) <RATE>
  acl limited var(req.rate) -m found
  http-request set-var(req.limit) var(req.rate),field(1,+)
  http-request set-var(req.counter) var(req.rate),field(3,+)
  http-request set-var(req.counter) var(req.counter),concat(/,req.client) if { var(req.rate),field(4,+) -m str client }
<TRACK>  <ANSWER> 429 string "Too many requests.\n" hdr retry-after %[var(req.rate),field(2,+)] if limited !{ sc_gpc0_rate(2),sub(req.limit) lt 0 }
  http-request sc-inc-gpc0(2) if limited
  http-request set-var(req.auth,ifnotempty) <AUTH>
  acl auth var(req.auth) -m found
  http-request set-var(req.user) http_auth_user,url_enc if auth { req.hdr_cnt(authorization) eq 1 }
  http-request set-var(req.login) var(req.auth),field(1,+),concat(,req.user),map_str(` + UsersMap + `)
  http-request set-var(req.salt) var(req.login),field(1,+)
  http-request set-var(req.digest) var(req.login),field(2,+)
  http-request set-var(req.known) bool(1) if { var(req.digest) -m found } { http_auth_pass,concat(,req.salt),sha2(256),hex,secure_memcmp(req.digest) -m bool }
  # One userlist has the crypt(3) hashes of all ACLs, each under a login that the map gives.
  acl crypt var(req.salt) -m str ` + cryptMark + `
  http-request set-var(req.authorization) req.fhdr(authorization) if crypt
  http-request set-var(req.password) http_auth_pass if crypt
  http-request set-header authorization "Basic %[var(req.digest),concat(:,req.password),base64]" if crypt
  http-request set-var(req.known) bool(1) if crypt { http_auth(` + cryptMark + `) }
  http-request set-header authorization %[var(req.authorization)] if crypt
  <ANSWER> 401 string "A user name and a password are needed.\n" hdr www-authenticate 'Basic realm="%[var(req.auth),field(2,+),url_dec]", charset="UTF-8"' if auth !{ var(req.known) -m found }
`

const splitText = `  # The split. The share of a backend with no server in service goes to the heaviest that has one.
  http-request set-var(req.split) <TARGETS>
  http-request set-var(txn.backend) var(req.split),field(1,+)
  http-request set-var(req.draw) rand(<DRAWS>) if { var(req.split),field(2,+) -m found }
  acl split var(req.draw) -m found
  http-request set-var(req.draw) var(req.client),xxh32,mod(<DRAWS>) if split { <BYCLIENT> -m len 1: }
<DRAW>  acl moved var(txn.backend),map_str(` + MovedMap + `) -m found
  acl there var(txn.backend),map_str(` + MovedMap + `),nbsrv gt 0
  acl here var(txn.backend),nbsrv gt 0
  http-request set-var(req.idle) var(txn.backend) if split moved !there || split !moved !here
  acl idle var(req.idle) -m found
<FALLBACK>  http-request set-var(txn.backend) var(req.idle) if ` + stillIdle + `
`

const stillIdle = "idle moved !there || idle !moved !here"

// locationPattern matches "HOST|TO|FROM|LOCATION" up to the end of TO in the location's path.
// Only regsub can refer back to a group, so it marks a match with a slash, which no host has.
const locationPattern = `^([^|]*)[|]([^|]*)[|]([^|]*)[|]((?i:https?://\1)(?::[0-9]+)?|(?=/(?!/)))\2(?=[/?\x23]|$)`

const rewriteText = `  # The rewrite, which must not lead into a path that another route to the backend restricts.
  http-request set-var(req.rest) <FROM>,concat(|,txn.path) if rewrites
  http-request set-var(req.rest) var(req.rest),'regsub("^([^|]*)[|]\1/",|/)'
  acl prefixed var(req.rest),bytes(0,2) -m str |/
  http-request set-var(req.path) var(txn.path) if rewrites
  http-request set-var-fmt(req.path) %[<TO>]%[var(req.rest),bytes(1)] if prefixed
  http-request set-var(req.task) var(req.path),url_dec,` + decodeAgain + `,` + fold + `
  http-request set-var(req.depth) var(req.rewrite),field(2,+)
  acl protected str(` + taskPrefix + `<LISTENER>:),concat(,txn.backend),concat(,req.task),<DEPTH>,sub(req.depth) gt 0
  <REFUSE> if rewrites protected || rewrites !{ var(req.task) -m found } || { var(req.path) -m reg '` + routing.UnsoundPath + `' }
  http-request set-var(req.path) var(req.path),'regsub("(.)/$",\1)'
  http-request set-path %[var(req.path)] if prefixed
  http-request set-var-fmt(txn.back) %[var(req.host)]|%[<TO>]|%[<FROM>]| if prefixed { var(req.rewrite),field(3,+) -m found }
  http-request set-var(txn.backend) var(txn.backend),map_str(` + MovedMap + `)
  http-after-response set-var-fmt(txn.back) %[var(txn.back)]%[res.fhdr(location)] if { var(txn.back) -m found }
  http-after-response set-var(txn.back) var(txn.back),'regsub("` + locationPattern + `",/\4\3)'
  http-after-response set-var(txn.location) var(txn.back),bytes(1),'regsub("^([?\x23]|$)",/\1)','regsub("^/[/\x5c]+",/)' if { var(txn.back) -m beg / }
  http-after-response set-header location %[var(txn.location)] if { var(txn.location) -m found }
  http-after-response set-header strict-transport-security %[var(txn.hsts),url_dec] if { var(txn.hsts) -m found }
  # Headers. HAProxy cannot take a name from a map, so each has rules of its own.
  http-request allow unless { var(txn.request) -m found }
  http-after-response allow unless { var(txn.response) -m found }
`

// The names of the directions.
const (
	requests  = "request"
	responses = "response"
)

// direction is the requests or the responses, as far as their headers go.
type direction struct {
	name, ruleset string
	// field is where an Action has the key of the changes.
	field   int
	changes func(*registryv1.Policy) *registryv1.HeaderChanges
	// usual is the names that each frontend has rules for, so that they need no reload.
	usual []string
}

func directions() []direction {
	return []direction{
		{requests, "http-request", requestField, (*registryv1.Policy).GetRequestHeaders, []string{"authorization", "host", "x-forwarded-prefix"}},
		{responses, "http-after-response", responseField, (*registryv1.Policy).GetResponseHeaders, []string{
			"access-control-allow-origin", "cache-control", "content-security-policy", "referrer-policy",
			"server", "x-content-type-options", "x-frame-options", "x-powered-by",
		}},
	}
}

func (d direction) rules(header string) string {
	const text = `  %[1]s set-header %[3]s %%[var(txn.%[2]s),regsub(^.*&%[3]s=,),field(1,&),url_dec] if { var(txn.%[2]s) -m sub &%[3]s= }
  %[1]s del-header %[3]s if { var(txn.%[2]s) -m sub &%[3]s& }
`
	return fmt.Sprintf(text, d.ruleset, d.name, header)
}

// policyRules spells what follows the routing in a listener's frontend.
func policyRules(group *registryv1.ProxyGroup, listener string) string {
	var track, draw, fallback, headers strings.Builder
	for _, period := range routing.RatePeriods() {
		fmt.Fprintf(&track, "  http-request track-sc2 var(req.counter) table rate:%.0fs if { var(req.rate),field(2,+) -m str %.0[1]f }\n", period.Seconds())
	}
	for share := range maxShares {
		const choose = "  http-request set-var(txn.backend) var(req.split),field(%d,+) if "
		at := share*shareFields + 1
		if share > 0 {
			fmt.Fprintf(&draw, choose+"split { var(req.split),field(%d,+),sub(req.draw) le 0 } { var(req.split),field(%d,+),sub(req.draw) gt 0 }\n", at, at+2, at+3)
		}
		fmt.Fprintf(&fallback, choose+stillIdle+"\n", at)
	}
	for _, d := range directions() {
		for _, name := range d.usual {
			headers.WriteString(d.rules(name))
		}
	}
	field := func(index int) string { return fmt.Sprintf("var(txn.policy),field(%d,|)", index+1) }
	const answer = "http-request return content-type text/plain status"
	return strings.NewReplacer(
		"<LISTENER>", listener, "<PORT>", httpsPort(group), "<DRAWS>", fmt.Sprint(draws),
		"<LOOKUP>", "map_beg("+PolicyMap+")", "<DEPTH>", "map_beg("+PolicyMap+",0)",
		"<ANSWER>", answer, "<REFUSE>", answer+` 400 string "The URL is ambiguous.\n"`,
		"<TRACK>", track.String(), "<DRAW>", draw.String(), "<FALLBACK>", fallback.String(),
		"<TARGETS>", field(targetsField), "<BYCLIENT>", field(byClientField), "<SOURCES>", field(sourcesField), "<HTTPS>", field(httpsField),
		"<RATE>", field(rateField), "<AUTH>", field(authField), "<REWRITE>", field(rewriteField), "<FROM>", field(fromField), "<TO>", field(toField),
		"<REQUEST>", field(requestField), "<RESPONSE>", field(responseField), "<HSTS>", field(hstsField),
	).Replace(entryText+spellingText+accessText+splitText+rewriteText) + headers.String()
}

func httpsPort(group *registryv1.ProxyGroup) string {
	if port := routing.HTTPSPort(group); port != 443 {
		return fmt.Sprint(":", port)
	}
	return ""
}

// policyFrame renders what the policy rules of a group's frontends refer to.
func policyFrame() []*typesv1.Section {
	var tables strings.Builder
	tables.WriteString("\n# The counts of rate limits, by period.\n")
	for _, period := range routing.RatePeriods() {
		fmt.Fprintf(&tables, "backend rate:%.0fs\n  stick-table type string len 56 size 500k expire %.0fs store gpc0,gpc0_rate(%.0[1]fs)\n", period.Seconds(), 2*period.Seconds())
	}
	return []*typesv1.Section{
		{Key: tablesKey, File: ConfigFile, Text: tables.String()},
		{Key: userlistKey, File: ConfigFile, Text: "\nuserlist " + cryptMark + "\n"},
		{Key: mapsKey + PolicyMap + "/", File: PolicyMap, Text: "# What policies refer to, and the guards of restricted routes.\n"},
		{Key: mapsKey + UsersMap + "/", File: UsersMap, Text: "# LIST/NAME SALT+DIGEST: the users of basic auth, each under its ACL.\n"},
	}
}
