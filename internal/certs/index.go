package certs

import (
	"crypto/x509"
	"encoding/pem"
	"iter"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/tree"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// A line of HAProxy's list takes 2,048 words and 64 KiB.
const mostNames, mostNameBytes = 2000, 60_000

// Entry is a stored record, and what its leaf says.
type Entry struct {
	*registryv1.Certificate
	Leaf  *x509.Certificate
	Hosts []string
}

// In reports whether a group may use the certificate.
func (e *Entry) In(group string) bool { return routing.Covers(e.GetGroups(), group) }

// preference is the order in which HAProxy offers the types of key.
func (e *Entry) preference() int {
	return slices.Index([]x509.PublicKeyAlgorithm{x509.Ed25519, x509.RSA, x509.ECDSA}, e.Leaf.PublicKeyAlgorithm)
}

// Terminates reports whether a group serves certificates.
func Terminates(group *registryv1.ProxyGroup) bool {
	return group.GetTemplate() == "" && slices.ContainsFunc(group.GetListeners(), (*registryv1.Listener).GetTls)
}

// Index is certificates by id and by host. The zero value is empty. Nothing in it depends on the
// time, so that every replica chooses alike.
type Index struct{ byID, byHost tree.Map[string, *Entry] }

// Copy returns an independent index in constant time.
func (x *Index) Copy() Index { return Index{byID: tree.Copy(&x.byID), byHost: tree.Copy(&x.byHost)} }

// hostKey sorts a wildcard and the hosts that it covers together.
func hostKey(host string) string {
	label, parent, _ := strings.Cut(host, ".")
	return parent + " " + label + " "
}

func wildcardOver(host string) string {
	_, parent, _ := strings.Cut(host, ".")
	return "*." + parent
}

// Set stores a record, or deletes the one of that id if c is nil or has no leaf that can be read.
func (x *Index) Set(id string, c *registryv1.Certificate) {
	if old, deleted := tree.Open(&x.byID).Delete(id); deleted {
		for _, host := range old.Hosts {
			tree.Open(&x.byHost).Delete(hostKey(host) + id)
		}
	}
	block, _ := pem.Decode([]byte(c.GetPem()))
	if block == nil {
		return
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return
	}
	e := &Entry{Certificate: c, Leaf: leaf, Hosts: Hosts(leaf)}
	tree.Open(&x.byID).Set(id, e)
	for _, host := range e.Hosts {
		tree.Open(&x.byHost).Set(hostKey(host)+id, e)
	}
}

// Get returns an entry, or nil.
//
//go:noinline
func (x *Index) Get(id string) *Entry {
	e, _ := tree.Open(&x.byID).Get(id)
	return e
}

// IDs returns the ids of all entries.
//
//go:noinline
func (x *Index) IDs() []string { return tree.Open(&x.byID).Keys() }

func (x *Index) under(prefix string) iter.Seq2[string, *Entry] {
	return func(yield func(string, *Entry) bool) {
		tree.Open(&x.byHost).Ascend(prefix, func(key string, e *Entry) bool {
			rest, ok := strings.CutPrefix(key, prefix)
			return ok && yield(rest, e)
		})
	}
}

// Affected returns the ids of the certificates whose Names may depend on who else has a host.
func (x *Index) Affected(host string) (ids []string) {
	for _, name := range []string{host, wildcardOver(host)} {
		for id := range x.under(hostKey(name)) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Covers reports whether a group has a certificate for a host, or for all hosts of a wildcard.
func (x *Index) Covers(group, host string) bool {
	return slices.ContainsFunc(x.Affected(host), func(id string) bool { return x.Get(id).In(group) })
}

// Holder returns the certificate that a group serves for one of e's hosts with e's type of key:
// the one that expires last, and of those the first by id.
func (x *Index) Holder(group, host string, e *Entry) (holder *Entry) {
	for _, rival := range x.under(hostKey(host)) {
		if rival.In(group) && rival.preference() == e.preference() && (holder == nil || rival.Leaf.NotAfter.After(holder.Leaf.NotAfter)) {
			holder = rival
		}
	}
	return holder
}

// Names returns the hosts that a group serves a certificate for, and "!HOST" for each that a
// wildcard of it leaves to another. Left to itself, HAProxy would choose by the order of loading,
// and prefer a wildcard with a better type of key to the exact host.
func (x *Index) Names(group string, e *Entry) []string {
	names := slices.DeleteFunc(slices.Clone(e.Hosts), func(host string) bool { return x.Holder(group, host, e) != e })
	size := len(strings.Join(names, " "))
	for _, wildcard := range slices.Clone(names) {
		for _, host := range x.outranked(group, wildcard, e) {
			// Past the limit the wildcard is served, which is valid for the host too.
			if size += len(" !") + len(host); len(names) < mostNames && size < mostNameBytes {
				names = append(names, "!"+host)
			}
		}
	}
	return names
}

// outranked returns the hosts under a wildcard of e whose own certificates HAProxy would all pass over for it.
func (x *Index) outranked(group, wildcard string, e *Entry) (hosts []string) {
	parent, ok := strings.CutPrefix(wildcard, "*.")
	if !ok {
		return nil
	}
	safe := map[string]bool{wildcard: true}
	for rest, other := range x.under(parent + " ") {
		label, _, _ := strings.Cut(rest, " ")
		if host := label + "." + parent; other.In(group) {
			hosts, safe[host] = append(hosts, host), safe[host] || other.preference() >= e.preference()
		}
	}
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return safe[host] })
}

// Default returns the certificate for clients that ask for no host that another has, or nil if the
// group has none at all.
func (x *Index) Default(group *registryv1.ProxyGroup) (chosen *Entry) {
	id := group.GetId()
	if named := x.Get(group.GetDefaultCertificate()); named != nil && named.In(id) {
		return named
	}
	tree.Open(&x.byID).Scan(func(_ string, e *Entry) bool {
		// One that newer ones have wholly replaced may well have expired.
		if e.In(id) && (len(e.Hosts) == 0 || slices.ContainsFunc(e.Hosts, func(host string) bool { return x.Holder(id, host, e) == e })) {
			chosen = e
		}
		return chosen == nil
	})
	return chosen
}
