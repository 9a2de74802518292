package consul

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

// view is what the lists and the reads last showed. Each setter returns the services to read again.
type view struct {
	addresses map[string]string   // by node
	tags      map[string][]string // by service, sorted
	// failing has the checks that do not pass, and lists counts how often one of its lists has come.
	failing map[checkList]map[checkKey]check
	lists   int
	// checks has all checks of services, as of their last list.
	checks map[checkKey]check

	// instances has what the reads found, by node; nodesOf has the node of each, by service.
	instances map[string]map[string]registrations
	nodesOf   map[string][]string
	// readAt has the index of each service's last read.
	readAt map[string]uint64
	// nodeChanges counts the changes of nodes and their checks, and changedAt has each node's last.
	nodeChanges int
	changedAt   map[string]int

	servicesIndex uint64
	// explained is the newest index at which a list named a service whose instances had changed,
	// unexplained the newest that needs a search, and searched the one up to which all changes have been found.
	explained, unexplained, searched uint64
}

// registrations are the modify indexes of a service's instances on one node, by their ids.
type registrations map[string]uint64

type checkKey struct{ node, id string }

type check struct {
	service string // empty for a node's
	index   uint64
}

// checkList names the list of a namespace's checks that are in one state.
type checkList struct{ namespace, state string }

// moment tells whether lists have changed, or a search has begun, since a read began.
type moment struct {
	nodeChanges, lists int
	searched           uint64
}

func (v *view) now() moment { return moment{v.nodeChanges, v.lists, v.searched} }

func newView() view {
	return view{
		failing: map[checkList]map[checkKey]check{}, instances: map[string]map[string]registrations{},
		nodesOf: map[string][]string{}, readAt: map[string]uint64{}, changedAt: map[string]int{},
	}
}

// differing returns the keys that only one of two maps has, or that differ in their values.
func differing[K comparable, V any](before, after map[K]V, equal func(a, b V) bool) []K {
	var keys []K
	for key, value := range after {
		if old, had := before[key]; !had || !equal(old, value) {
			keys = append(keys, key)
		}
	}
	for key := range before {
		if _, has := after[key]; !has {
			keys = append(keys, key)
		}
	}
	return keys
}

func same[V comparable](a, b V) bool { return a == b }

func (v *view) nodeChanged(node string) []string {
	v.nodeChanges++
	v.changedAt[node] = v.nodeChanges
	return slices.Collect(maps.Keys(v.instances[node]))
}

func (v *view) setNodes(nodes []*api.Node) (services []string) {
	addresses := make(map[string]string, len(nodes))
	for _, node := range nodes {
		if node != nil {
			addresses[node.Node] = node.Address
		}
	}
	for _, node := range differing(v.addresses, addresses, same) {
		services = append(services, v.nodeChanged(node)...)
	}
	v.addresses = addresses
	maps.DeleteFunc(v.changedAt, func(node string, at int) bool {
		_, exists := addresses[node]
		return !exists && at < v.nodeChanges-len(addresses)
	})
	return services
}

func (v *view) setFailing(list checkList, found []listedCheck) (services []string) {
	checks := make(map[checkKey]check, len(found))
	for _, c := range found {
		checks[checkKey{c.Node, c.CheckID}] = check{service: c.ServiceName, index: c.ModifyIndex}
	}
	for _, key := range differing(v.failing[list], checks, same) {
		for _, from := range []map[checkKey]check{v.failing[list], checks} {
			if c, ok := from[key]; ok && c.service == "" {
				services = append(services, v.nodeChanged(key.node)...)
			} else if ok {
				services = append(services, c.service)
			}
		}
	}
	v.failing[list] = checks
	v.lists++
	return services
}

// setChecks finds the instances that have come or gone by their checks, as of the catalog's index.
func (v *view) setChecks(found []listedCheck, index uint64) (services []string) {
	checks := make(map[checkKey]check, len(found))
	for _, c := range found {
		if c.ServiceName != "" {
			checks[checkKey{c.Node, c.CheckID}] = check{service: c.ServiceName, index: c.CreateIndex}
		}
	}
	for _, key := range differing(v.checks, checks, same) {
		services = append(services, cmp.Or(checks[key].service, v.checks[key].service))
		v.explained = max(v.explained, index)
	}
	v.checks = checks
	return services
}

func (v *view) setServices(tags map[string][]string, index uint64) []string {
	for _, list := range tags {
		slices.Sort(list)
	}
	services := differing(v.tags, tags, slices.Equal)
	if len(services) > 0 {
		v.explained = max(v.explained, index)
	}
	v.tags, v.servicesIndex = tags, index
	return services
}

// setNode compares all that is registered on a node with what the reads found there.
func (v *view) setNode(node string, instances []*api.AgentService) []string {
	found := map[string]registrations{}
	for _, instance := range instances {
		if instance != nil {
			add(found, instance)
		}
	}
	return differing(v.instances[node], found, maps.Equal)
}

// services returns those that are listed, and those that a read found though the last list lacks
// them, as after the token's rights have returned. No list would differ when one of these goes.
func (v *view) services() []string {
	names := slices.Collect(maps.Keys(v.tags))
	for service := range v.nodesOf {
		if _, listed := v.tags[service]; !listed {
			names = append(names, service)
		}
	}
	return names
}

// hasRead reports whether a service's instances are those that its last read found.
func (v *view) hasRead(service string, entries []*api.ServiceEntry) bool {
	found := 0
	for _, entry := range entries {
		if entry == nil || entry.Node == nil || entry.Service == nil {
			return false
		}
		if entry.Service.Service != service {
			continue
		}
		if index, read := v.instances[entry.Node.Node][service][entry.Service.ID]; !read || index != entry.Service.ModifyIndex {
			return false
		}
		found++
	}
	return found == len(v.nodesOf[service])
}

func add(byService map[string]registrations, instance *api.AgentService) {
	if byService[instance.Service] == nil {
		byService[instance.Service] = registrations{}
	}
	byService[instance.Service][instance.ID] = instance.ModifyIndex
}

// setService takes a read, and says whether the service is to be read again: a list that came
// meanwhile may have had news for it, when nothing yet tied it to that node or check.
func (v *view) setService(namespace, service string, entries []*api.ServiceEntry, index uint64, began moment) (again bool) {
	for _, node := range v.nodesOf[service] {
		if delete(v.instances[node], service); len(v.instances[node]) == 0 {
			delete(v.instances, node)
		}
	}
	delete(v.nodesOf, service)
	delete(v.readAt, service)
	// That search may have compared a newer state with the read before this one.
	again = v.searched > began.searched
	for _, entry := range entries {
		node := entry.Node.Node
		if v.instances[node] == nil {
			v.instances[node] = map[string]registrations{}
		}
		add(v.instances[node], entry.Service)
		v.nodesOf[service], v.readAt[service] = append(v.nodesOf[service], node), index
		again = again || v.changedAt[node] > began.nodeChanges
		for _, c := range entry.Checks {
			// A check that fails only between two lists must be missed in the second.
			listed, key := v.failing[listOf(namespace, c)], checkKey{node, c.CheckID}
			if _, ok := listed[key]; !ok && listed != nil {
				listed[key] = check{service: c.ServiceName, index: c.ModifyIndex}
				again = again || v.lists > began.lists
			}
		}
	}
	return again
}

// listOf names the list that a check is in. Those of nodes belong to the default namespace.
func listOf(namespace string, c *api.HealthCheck) checkList {
	if c.ServiceName == "" && namespace != "" {
		namespace = catalog.DefaultNamespace
	}
	return checkList{namespace, c.Status}
}
