package routing

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// MaxRoutes is the most hosts times paths that one ACL may have.
const MaxRoutes = 4096

// MaxDefaultRoutes is the most hosts times paths times listeners that a default ACL may have. Every
// app gets that many, and its ACL lists each one that it yields.
const MaxDefaultRoutes = 256

// Route is one set of requests that an ACL claims. An empty part matches anything.
type Route struct {
	Host       string // in lower case, without a last dot
	Path       string // without a last slash
	Expression string // with single spaces
}

// String describes the route for people.
func (r Route) String() string {
	where := r.Host + r.Path
	switch {
	case r.Expression == "":
		return cmp.Or(where, "/")
	case where == "":
		return strconv.Quote(r.Expression)
	}
	return where + " with " + strconv.Quote(r.Expression)
}

// Match returns the hosts and the expression by which proxies match an ACL. They differ from its
// fields in spelling, and in that "hdr(host) -i a b" becomes hosts.
func Match(acl *registryv1.Acl) (hosts []string, expression string) {
	named := acl.GetHosts()
	expression = strings.TrimSpace(acl.GetExpression())
	if len(named) == 0 {
		if named = hostsOfExpression(expression); named != nil {
			expression = ""
		}
	}
	for _, host := range named {
		hosts = append(hosts, NormalHost(host))
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), expression
}

// NormalHost spells a host as proxies look it up.
func NormalHost(host string) string {
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

func hostsOfExpression(expression string) []string {
	words := strings.FieldsFunc(expression, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(words) < 3 || words[1] != "-i" {
		return nil
	}
	if argument, ok := strings.CutPrefix(strings.TrimPrefix(words[0], "req."), "hdr"); !ok || !strings.EqualFold(argument, "(host)") {
		return nil
	}
	// In an expression "*.a" is a literal, and "a:80" is more exact than a host can be.
	if slices.ContainsFunc(words[2:], func(word string) bool { return checkHostName(word) != nil }) {
		return nil
	}
	return words[2:]
}

// Routes returns the routes that an ACL claims, sorted.
func Routes(acl *registryv1.Acl) []Route {
	hosts, expression := Match(acl)
	expression = strings.Join(strings.Fields(expression), " ")
	var paths []string
	for _, path := range acl.GetPaths() {
		paths = append(paths, strings.TrimSuffix(path, "/"))
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)

	var routes []Route
	for _, host := range orAny(hosts) {
		for _, path := range orAny(paths) {
			routes = append(routes, Route{Host: host, Path: path, Expression: expression})
		}
	}
	return routes
}

func orAny(values []string) []string {
	if len(values) == 0 {
		return []string{""}
	}
	return values
}

// LiveRoutes returns the routes of an ACL on a listener, without those that it leaves to another.
func LiveRoutes(acl *registryv1.Acl, listener string) []Route {
	yielded := map[Route]bool{}
	for _, y := range acl.GetYieldedRoutes() {
		if y.GetListener() == listener {
			yielded[Route{Host: y.GetHost(), Path: y.GetPath()}] = true
		}
	}
	return slices.DeleteFunc(Routes(acl), func(r Route) bool { return yielded[Route{Host: r.Host, Path: r.Path}] })
}

// IsDerived reports whether the registry made the ACL.
func IsDerived(acl *registryv1.Acl) bool {
	return strings.HasPrefix(acl.GetId(), record.ReservedPrefix)
}

// Serves reports whether a group serves an app. The app is nil if it does not exist.
func Serves(group *registryv1.ProxyGroup, appID string, app *registryv1.App) bool {
	prefixes := group.GetApps().GetIdPrefixes()
	if len(prefixes) > 0 && !slices.ContainsFunc(prefixes, func(prefix string) bool { return record.Under(appID, prefix) }) {
		return false
	}
	for key, want := range group.GetApps().GetLabels() {
		if got, ok := app.GetLabels()[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// Listeners returns the listeners of a group that use an ACL; none if the group does not use it.
// The ACL has no split, and the app is its own, or nil if that does not exist.
func Listeners(group *registryv1.ProxyGroup, acl *registryv1.Acl, app *registryv1.App) []string {
	return listenersFor(group, acl, acl.GetApp(), app)
}

func listenersFor(group *registryv1.ProxyGroup, acl *registryv1.Acl, appID string, app *registryv1.App) []string {
	if !Covers(acl.GetGroups(), group.GetId()) || !Serves(group, appID, app) {
		return nil
	}
	// As in Bamboo, a service routes nothing until its app exists.
	if acl.GetBamboo() != nil && (app == nil || acl.GetExpression() == "" && len(acl.GetHosts())+len(acl.GetPaths()) == 0) {
		return nil
	}
	return slices.DeleteFunc(ListenerNames(group), func(name string) bool { return !Covers(acl.GetListeners(), name) })
}

// ListenerNames names a group's listeners. A group with a template need list none, and then has
// one in name only, on which its routes are contested.
func ListenerNames(group *registryv1.ProxyGroup) []string {
	var names []string
	for _, listener := range group.GetListeners() {
		names = append(names, listener.GetName())
	}
	if len(names) == 0 && group.GetTemplate() != "" {
		return []string{"template"}
	}
	return names
}

// Covers reports whether a list of groups or listeners includes a name. An empty one includes all.
func Covers(limit []string, name string) bool {
	return len(limit) == 0 || slices.Contains(limit, name)
}

// PortIndex finds a port of an app by its name or index. An empty reference means the first.
func PortIndex(app *registryv1.App, reference string) (int, bool) {
	if reference == "" {
		return 0, true
	}
	ports := app.GetPorts()
	if index, err := strconv.ParseUint(reference, 10, 16); err == nil {
		return int(index), int(index) < max(1, len(ports))
	}
	index := slices.IndexFunc(ports, func(port *registryv1.Port) bool { return port.GetName() == reference })
	return index, index >= 0
}

// GetsTraffic reports whether a task is in the state to take requests.
func GetsTraffic(task *registryv1.Task) bool {
	state := task.GetState()
	return state == registryv1.Task_STATE_RUNNING || state == registryv1.Task_STATE_UNSPECIFIED
}
