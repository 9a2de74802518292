package model

import "github.com/tidwall/btree"

type identified interface {
	comparable
	GetId() string
}

// children are records that point to apps.
type children[M identified] struct {
	byID map[string]M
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

// set stores a record, or deletes it if m is nil, and returns the apps of the old and the new.
func (c *children[M]) set(id string, m M, appsOf func(M) []string) (apps []string) {
	if c.byID == nil {
		c.byID, c.byApp = map[string]M{}, btree.NewBTreeGOptions(child[M].before, btree.Options{NoLocks: true})
	}
	if old, ok := c.byID[id]; ok {
		delete(c.byID, id)
		apps = appsOf(old)
		for _, app := range apps {
			c.byApp.Delete(child[M]{app, old})
		}
	}
	var none M
	if m == none {
		return apps
	}
	c.byID[id] = m
	for _, app := range appsOf(m) {
		c.byApp.Set(child[M]{app, m})
		apps = append(apps, app)
	}
	return apps
}

// of returns the records that point to an app, by id.
func (c *children[M]) of(app string) (records []M) {
	if c.byApp != nil {
		c.byApp.Ascend(child[M]{app: app}, func(found child[M]) bool {
			if found.app == app {
				records = append(records, found.record)
			}
			return found.app == app
		})
	}
	return records
}
