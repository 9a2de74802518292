package routing

import (
	"maps"

	"github.com/rattan-dev/rattan/internal/credential"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// ShownHeaders returns some changes as replies show them: a copy with masks if a value looks like
// a credential, and otherwise the very same.
func ShownHeaders(changes *registryv1.HeaderChanges) *registryv1.HeaderChanges {
	shown := changes
	for name, value := range changes.GetSet() {
		if !credential.InHeader(name, value) {
			continue
		}
		if shown == changes {
			shown = record.Shallow(changes)
			shown.Set = maps.Clone(changes.GetSet())
		}
		shown.Set[name] = Mask
	}
	return shown
}

// HasMaskedHeader reports whether a mask stands for any value of some changes.
func HasMaskedHeader(changes *registryv1.HeaderChanges) bool {
	for _, value := range changes.GetSet() {
		if value == Mask {
			return true
		}
	}
	return false
}

// HeaderBytes returns what some changes take of MaxHeaderBytes.
func HeaderBytes(changes *registryv1.HeaderChanges) (size int) {
	for name, value := range changes.GetSet() {
		size += len(name) + len(Escape(value))
	}
	for _, name := range changes.GetRemove() {
		size += len(name)
	}
	return size
}
