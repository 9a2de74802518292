package model

import "github.com/tidwall/btree"

type identified interface {
	comparable
	GetId() string
}

// children are records that point to apps. It is an interface so that the packages which use a
// Model do not compile the methods of the B-tree again.
type children[M identified] interface {
	// Set stores a record, or deletes it if m is nil, and returns the apps of the old and the new.
	Set(id string, m M) (apps []string)
	// Of returns the records that point to an app, by id.
	Of(app string) []M
	// All returns the records by their ids, in a map that must not be altered.
	All() map[string]M
}

type childTree[M identified] struct {
	appsOf func(M) []string
	byID   map[string]M
	// byApp is one tree, since a map for each app takes several times the memory.
	byApp *btree.BTreeG[child[M]]
}

type child[M identified] struct {
	app    string
	record M
}

func (c child[M]) before(other child[M]) bool {
	return c.app < other.app || c.app == other.app && c.record.GetId() < other.record.GetId()
}

func newChildren[M identified](appsOf func(M) []string) children[M] {
	return &childTree[M]{appsOf: appsOf, byID: map[string]M{}, byApp: btree.NewBTreeGOptions(child[M].before, btree.Options{NoLocks: true})}
}

func (c *childTree[M]) All() map[string]M { return c.byID }

func (c *childTree[M]) Set(id string, m M) (apps []string) {
	if old, ok := c.byID[id]; ok {
		delete(c.byID, id)
		apps = c.appsOf(old)
		for _, app := range apps {
			c.byApp.Delete(child[M]{app, old})
		}
	}
	var none M
	if m == none {
		return apps
	}
	c.byID[id] = m
	for _, app := range c.appsOf(m) {
		c.byApp.Set(child[M]{app, m})
		apps = append(apps, app)
	}
	return apps
}

func (c *childTree[M]) Of(app string) (records []M) {
	c.byApp.Ascend(child[M]{app: app}, func(found child[M]) bool {
		if found.app == app {
			records = append(records, found.record)
		}
		return found.app == app
	})
	return records
}
