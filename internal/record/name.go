// Package record treats the kinds of record alike: their names, ids and shared fields.
package record

import (
	"fmt"
	"strings"
)

// Kind is a kind of record, spelled as its REST collection.
type Kind string

// The kinds of record.
const (
	Apps   Kind = "apps"
	Tasks  Kind = "tasks"
	Acls   Kind = "acls"
	Groups Kind = "groups"
	Holds  Kind = "holds"

	Tokens      Kind = "tokens"
	Revocations Kind = "revocations"

	Ensembles Kind = "ensembles"
	Rolls     Kind = "rolls"
	Firewalls Kind = "firewalls"

	Rollouts  Kind = "rollouts"
	Baselines Kind = "baselines"

	Certificates Kind = "certificates"
)

// IsProgress reports whether records of the kind are the registry's notes on a change under way.
// To a user, they are part of an ensemble's or a group's status.
func (k Kind) IsProgress() bool { return k == Rolls || k == Rollouts || k == Baselines }

// IsAccess reports whether records of the kind say who may call.
func (k Kind) IsAccess() bool { return k == Tokens || k == Revocations }

// Name identifies a record across kinds.
type Name struct {
	Kind Kind
	ID   string
}

// Name returns the name of the record with this id. An app's id may lack its first slash.
func (k Kind) Name(id string) Name {
	if k == Apps {
		id = AppID(id)
	}
	return Name{Kind: k, ID: id}
}

// String spells the name as a REST path without the version: "apps/shop/web".
func (n Name) String() string {
	if n.Kind == Apps {
		return string(n.Kind) + n.ID
	}
	return string(n.Kind) + "/" + n.ID
}

// ParseName is the reverse of Name.String.
func ParseName(text string) (Name, error) {
	collection, id, _ := strings.Cut(text, "/")
	switch kind := Kind(collection); kind {
	case Tokens, Revocations, Apps, Tasks, Acls, Groups, Certificates, Ensembles, Firewalls, Rolls, Rollouts, Baselines, Holds:
		if id != "" {
			return kind.Name(id), nil
		}
	}
	return Name{}, fmt.Errorf("%.100q is not a record's name, such as apps/shop/web, tasks/web-1, acls/shop or groups/default", text)
}
