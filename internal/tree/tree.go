// Package tree lets a type hold a B-tree without slowing the compilation of its importers.
//
// Go compiles all 60 methods of a btree.Map again in each package that can reach it through a
// field, a signature or an inlined body. So fields have the type Map, which has no methods, and a
// small function that opens one is marked go:noinline if another package could inline it. This
// lists what a package compiles:
//
//	go tool nm "$(go list -export -f '{{.Export}}' PACKAGE)" | grep ' T .*/btree'
package tree

import (
	"cmp"

	"github.com/tidwall/btree"
)

// Map is a btree.Map without its methods. The zero value is empty.
type Map[K cmp.Ordered, V any] btree.Map[K, V]

// New returns a map whose nodes have up to 2*degree children.
func New[K cmp.Ordered, V any](degree int) Map[K, V] { return Map[K, V](*btree.NewMap[K, V](degree)) }

// Open returns the same map, with its methods.
func Open[K cmp.Ordered, V any](m *Map[K, V]) *btree.Map[K, V] { return (*btree.Map[K, V])(m) }

// Copy returns an independent map in constant time. It counts as a write to m, but may run beside reads.
func Copy[K cmp.Ordered, V any](m *Map[K, V]) Map[K, V] { return Map[K, V](*Open(m).Copy()) }

// Copy does not allocate as long as what it calls is inlined. A package that does not import btree
// can inline those functions only if this one has done so.
var _ = Copy[string, struct{}]
