package describe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// maxNeighbours bounds the routes that are searched for another app with the same cookie.
const maxNeighbours = 200

func settingsFindings(s *state.State, app *registryv1.App) []*typesv1.Finding {
	var fields []string
	set := func(field string, is bool) {
		if is {
			fields = append(fields, field)
		}
	}
	set("balance", app.GetBalance() != registryv1.Balance_BALANCE_UNSPECIFIED)
	set("sticky", app.GetSticky() != nil)
	set("timeouts", app.GetTimeouts() != nil)
	set("retries", app.Retries != nil)
	set("maxConnectionsPerTask", app.GetMaxConnectionsPerTask() > 0)
	set("snippet", app.GetSnippet() != "")
	for i, port := range app.GetPorts() {
		set(fmt.Sprintf("ports[%d].protocol", i), port.GetProtocol() > registryv1.Port_PROTOCOL_HTTP1)
		set(fmt.Sprintf("ports[%d].tls", i), port.GetTls() != nil)
		set(fmt.Sprintf("ports[%d].proxyProtocol", i), port.GetProxyProtocol() != registryv1.Port_PROXY_PROTOCOL_UNSPECIFIED)
	}
	for _, service := range routing.TCPServices(app) {
		set(service.Field, service.Spec != nil && len(service.Spec.GetGroups()) == 0)
	}
	return slices.Concat(unusedByTemplates(s, app, fields), sharedCookie(s, app))
}

// unusedByTemplates warns of the fields of an app that a template cannot see.
func unusedByTemplates(s *state.State, app *registryv1.App, fields []string) (findings []*typesv1.Finding) {
	if len(fields) == 0 {
		return nil
	}
	for group := range s.Groups() {
		if group.GetTemplate() != "" && routing.Serves(group, app.GetId(), app) {
			f := finding.TemplateOverrides.Warning(finding.At{Record: record.NameOf(app).String(), Field: fields[0]},
				fmt.Sprintf("the template of the group %s writes the whole config, and does not see %s", group.GetId(), strings.Join(fields, ", ")),
				"have the template do the same, or keep the app out of that group")
			f.RelatedRecords = []string{record.NameOf(group).String()}
			findings = append(findings, f)
		}
	}
	return findings
}

// sharedCookie finds another sticky app on one of an app's hosts, for which a browser keeps the same cookie.
func sharedCookie(s *state.State, app *registryv1.App) []*typesv1.Finding {
	cookie, searched := haproxycfg.CookieOf(app), 0
	if cookie == "" {
		return nil
	}
	for acl := range s.AclsOf(app.GetId()) {
		for _, route := range routing.Routes(acl) {
			for use := range s.UsesBelow(route.Host, "") {
				if searched++; searched > maxNeighbours {
					return nil
				}
				// The apps of one split are for brokenSessions.
				apps := routing.Apps(use.Acl)
				i := slices.IndexFunc(apps, func(id string) bool { return haproxycfg.CookieOf(s.App(id)) == cookie })
				if i >= 0 && !slices.Contains(apps, app.GetId()) {
					other := s.App(apps[i])
					f := finding.CookieShared.Warning(finding.At{Record: record.NameOf(app).String(), Field: "sticky.cookie"},
						fmt.Sprintf("%s sets the cookie %s on the same host, so a visit to one app ends the session with the other", record.NameOf(other), cookie),
						"give one of them another sticky.cookie")
					f.RelatedRecords = []string{record.NameOf(other).String()}
					return []*typesv1.Finding{f}
				}
			}
		}
	}
	return nil
}

// brokenSessions warns of a split that draws anew for each request among apps of which one is sticky.
func brokenSessions(s *state.State, acl *registryv1.Acl) []*typesv1.Finding {
	shares := slices.DeleteFunc(routing.Shares(acl), func(share routing.Share) bool { return share.Weight == 0 })
	i := slices.IndexFunc(shares, func(share routing.Share) bool { return s.App(share.App).GetSticky() != nil })
	if i < 0 || len(shares) < 2 || acl.GetSplitByClient() {
		return nil
	}
	return []*typesv1.Finding{finding.PolicyDoubtful.Warning(finding.At{Record: record.NameOf(acl).String(), Field: "split"},
		fmt.Sprintf("the app %s is sticky, but the split chooses an app anew for each request", shares[i].App), "set splitByClient")}
}
