package validator_test

import (
	"strings"
	"testing"
)

func TestSplits(t *testing.T) {
	runCases(t, "acl", `"id": "a", "hosts": ["a"], `, []recordCase{
		{`"split": [{"app": "/a", "weight": 90}, {"app": "/b"}, {"app": "/a", "port": "admin", "weight": 1}], "splitByClient": true`, "", ""},
		{`"app": "/a", "split": [{"app": "/b", "weight": 1}]`, "ERROR SPLIT_INVALID app", "both"},
		{`"split": [{"app": "/a"}, {"app": "/b"}]`, "ERROR SPLIT_INVALID split", "every weight is 0"},
		{`"split": [{"app": "/a", "weight": 1}, {"app": "/a", "weight": 1}]`, "ERROR SPLIT_INVALID split[1].app", "earlier share"},
		{`"split": [{"app": "/a b", "weight": 1}]`, "ERROR ID_INVALID split[0].app", ""},
		{`"split": [{"app": "/a", "port": "8080", "weight": 10001}]`, "ERROR FIELD_INVALID split[0].weight, ERROR PORT_INVALID split[0].port", ""},
		{`"split": [` + list(9, `{"app": "/a%d", "weight": 1}`) + `]`, "ERROR FIELD_INVALID split", "more than 8"},
		{`"app": "/a", "splitByClient": true`, "ERROR SPLIT_INVALID splitByClient", ""},
	})
}

func TestPolicies(t *testing.T) {
	const bad = "ERROR POLICY_INVALID policy."
	user := func(fields string) string { return `"policy": {"basicAuth": {"users": [{` + fields + `}]}}` }
	hash := func(text string) string { return user(`"name": "u", "passwordHash": "` + text + `"`) }
	bcrypt := strings.Repeat("hunter2", 7) + "abcd"
	runCases(t, "acl", `"id": "a", "app": "/a", "hosts": ["a"], `, []recordCase{
		{`"policy": {"allowSources": ["10.0.0.0/8", "::1"], "rateLimit": {"requests": 5, "period": "60s"}, "hsts": {}, "redirectToHttps": true}`, "", ""},
		{`"policy": {"allowSources": ["10.0.0.1/8"]}`, bad + "allowSources[0]", "write 10.0.0.0/8"},
		{`"policy": {"allowSources": ["10.0.0.1, 10.0.0.2"]}`, bad + "allowSources[0]", "an item of its own"},
		{`"policy": {"allowSources": ["example.com"]}`, bad + "allowSources[0]", ""},
		{`"policy": {"rateLimit": {"requests": 5, "period": "5s"}}`, bad + "rateLimit.period", "1s, 10s, 1m or 1h"},
		{`"policy": {"rateLimit": {}}`, "ERROR FIELD_INVALID policy.rateLimit.requests", ""},

		{user(`"name": "u", "password": "hunter2 ü"`), "", ""},
		{hash("$2y$05$" + bcrypt), "", ""},
		{hash("********"), "", ""},
		{hash("$2y$14$" + bcrypt), bad + "basicAuth.users[0].passwordHash", "each request"},
		{hash("$apr1$hunter2$" + bcrypt[:22]), bad + "basicAuth.users[0].passwordHash", "$apr1$"},
		{hash("hunter2"), bad + "basicAuth.users[0].passwordHash", ""},
		{user(`"name": "u", "password": "hunter2\n"`), bad + "basicAuth.users[0].password", "line break"},
		{user(`"name": "u", "password": "hunter2", "passwordHash": "hunter2"`), bad + "basicAuth.users[0].password", "both"},
		{user(`"name": "u:hunter2"`), bad + "basicAuth.users[0].name", "colon"},
		{user(`"name": "u"}, {"name": "u"`), bad + "basicAuth.users[1].name", "twice"},
		{`"policy": {"basicAuth": {}}`, "ERROR FIELD_REQUIRED policy.basicAuth.users", ""},
		{`"policy": {"basicAuth": {"realm": "a\"b", "users": [{"name": "u"}]}}`, bad + "basicAuth.realm", ""},

		{`"expression": "path_beg /admin", ` + user(`"name": "u"`), "ERROR POLICY_INVALID expression", "another spelling"},
		{`"expression": "path_beg /login", "policy": {"rateLimit": {"requests": 1}}`, "WARNING POLICY_DOUBTFUL expression", ""},
		{`"expression": "url_param(debug) -m found", ` + user(`"name": "u"`), "", ""},
		{`"paths": ["/100%"], "policy": {"rateLimit": {"requests": 1}}`, "ERROR POLICY_INVALID paths[0]", "several ways"},

		{`"paths": ["/a", "/b"], "policy": {"rewrite": {}}`, "", ""},
		{`"policy": {"rewrite": {}}`, bad + "rewrite", "change nothing"},
		{`"policy": {"rewrite": {"to": "v1"}}`, bad + "rewrite.to", "start with"},
		{`"policy": {"rewrite": {"to": "/a/%2e%2e/b"}}`, bad + "rewrite.to", ""},
		{`"paths": ["/a"], "policy": {"rewrite": {"from": "/ab"}}`, bad + "rewrite.from", "no request"},
		{`"paths": ["/a"], "policy": {"rewrite": {"from": "/a/b"}, "allowSources": ["::1"]}`, bad + "rewrite.from", "only a part"},
		{`"paths": ["/a", "/b"], "expression": "always_true", "policy": {"rewrite": {}}`, bad + "rewrite", "one path"},

		{`"policy": {"requestHeaders": {"set": {"X-A": "b\r\nX-C: d"}}}`, bad + "requestHeaders.set.X-A", "line break"},
		{`"policy": {"requestHeaders": {"set": {"X-A:": "b"}}}`, bad + "requestHeaders.set", "no colon"},
		{`"policy": {"requestHeaders": {"set": {"Host": "a/b"}}}`, bad + "requestHeaders.set.Host", ""},
		{`"policy": {"requestHeaders": {"set": {"Authorization": "hunter2"}}}`, "", ""},
		{`"policy": {"requestHeaders": {"set": {"Host": "https://u:hunter2@a"}}}`, bad + "requestHeaders.set.Host", "no host name"},
		{`"policy": {"responseHeaders": {"set": {"X-A": "b"}, "remove": ["x-a"]}}`, bad + "responseHeaders.remove[0]", "twice"},
		{`"policy": {"responseHeaders": {"remove": ["Content-Length"]}}`, bad + "responseHeaders.remove[0]", ""},
		{`"policy": {"responseHeaders": {"set": {` + list(4, `"x%d": "`+strings.Repeat("a", 2000)+`"`) + `}}}`, bad + "responseHeaders", "the most is 7000"},
		{`"policy": {"hsts": {}, "responseHeaders": {"remove": ["strict-transport-security"]}}`, bad + "hsts", ""},
	})
	runCases(t, "group", `"id": "g", "listeners": [{"name": "a", "bind": ":80"}], `, []recordCase{
		{`"defaultAcl": {"paths": ["{{.Id}}"], "policy": {"rewrite": {}, "allowSources": ["10.0.0.0/8"]}}`, "", ""},
		{`"defaultAcl": {"paths": ["{{.Id}}"], "policy": {"allowSources": ["x"]}}`, "ERROR POLICY_INVALID defaultAcl.policy.allowSources[0]", ""},
		{`"defaultAcl": {"paths": ["{{.Id}}"], "policy": {"requestHeaders": {"set": {"X-Api-Key": "hunter2", "X-Team": "a"}}}}`,
			"WARNING POLICY_DOUBTFUL defaultAcl.policy.requestHeaders.set.X-Api-Key", "every app"},
		{`"defaultAcl": {"paths": ["{{.Id}}"], ` + user(`"name": "u", "password": "hunter2"`) + `}`, "ERROR POLICY_INVALID defaultAcl.policy.basicAuth", ""},
	})
}
