package registry_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func aclWithPolicy(policy string) string {
	return `{kind: Acl, id: api, app: /shop, hosts: [a.test], policy: {` + policy + `}}`
}

func groupWithPolicy(policy string) string {
	return `{kind: ProxyGroup, id: default, listeners: [{name: http, bind: ":80"}], defaultAcl: {hosts: ["{{.Env.SUBDOMAIN}}.test"], policy: {` + policy + `}}}`
}

func TestCredentialsInHeadersAreKeptAndNeverShown(t *testing.T) {
	t.Parallel()
	const sent = `requestHeaders: {set: {X-Api-Key: hunter2, X-Team: shop}}, responseHeaders: {set: {Set-Cookie: a=hunter2}}`
	for name, with := range map[string]func(string) string{"api": aclWithPolicy, "_default/default/shop": groupWithPolicy} {
		f := start(t, defaultGroup, shop)
		f.Put(with(sent))
		equal(t, name, f.Acl(name).GetPolicy().GetRequestHeaders().GetSet(), map[string]string{"X-Api-Key": "********", "X-Team": "shop"})
		snapshot := registrytest.Must(registrytest.Must(f.Watch(t.Context(), &registryv1.WatchRequest{}))(t).Recv())(t)
		equal(t, "whether a watch shows one", strings.Contains(snapshot.String(), "hunter2"), false)

		revision := f.Revision()
		registrytest.Must(f.Apply(t.Context(), &registryv1.ApplyRequest{Records: snapshot.GetRecords()}))(t)
		equal(t, "the revision after all was sent back", f.Revision(), revision)

		for policy, field := range map[string]string{
			`requestHeaders: {set: {X-Other: "********"}}`:    "policy.requestHeaders.set.X-Other",
			`responseHeaders: {set: {X-Api-Key: "********"}}`: "policy.responseHeaders.set.X-Api-Key",
		} {
			_, err := f.Try(with(policy))
			refused(t, err, codes.InvalidArgument, finding.MaskedValueNotStored, field)
		}

		f.Put(with(`requestHeaders: {set: {x-api-key: "********", X-Team: blog}}`))
		var stored map[string]string
		for _, r := range registrytest.Must(registrytest.Must(f.WatchUnmasked(t.Context(), &registryv1.WatchRequest{}))(t).Recv())(t).GetRecords() {
			if r.GetAcl().GetId() == name {
				stored = r.GetAcl().GetPolicy().GetRequestHeaders().GetSet()
			}
		}
		equal(t, "what renderers get", stored, map[string]string{"x-api-key": "hunter2", "X-Team": "blog"})
	}
}

func TestKeptHeadersCountTowardsTheLimit(t *testing.T) {
	t.Parallel()
	const policy = `requestHeaders: {set: {A-Token: %[1]q, B-Token: %[1]q, C-Token: %[1]q, X-Plain: %[2]q}}`
	long := strings.Repeat("a", 2000)
	for _, with := range []func(string) string{aclWithPolicy, groupWithPolicy} {
		f := start(t, defaultGroup, shop)
		f.Put(with(fmt.Sprintf(policy, long, "a")))
		_, err := f.Try(with(fmt.Sprintf(policy, "********", long)))
		refused(t, err, codes.InvalidArgument, finding.PolicyInvalid, "with the masked values")
	}
}
