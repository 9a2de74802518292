package section

import (
	"cmp"
	"iter"
	"strings"

	"github.com/rattan-dev/rattan/internal/tree"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Set is the sections of one target, with their digest. The zero value is empty. Sections in a
// set are shared, and must not be altered.
type Set struct {
	byKey  tree.Map[string, *typesv1.Section]
	digest Digest
}

// Put adds or replaces a section.
func (s *Set) Put(section *typesv1.Section) {
	if old, replaced := tree.Open(&s.byKey).Set(section.GetKey(), section); replaced {
		s.digest = s.digest.Without(old)
	}
	s.digest = s.digest.With(section)
}

// Delete removes a section, if the set has it.
func (s *Set) Delete(key string) {
	if old, deleted := tree.Open(&s.byKey).Delete(key); deleted {
		s.digest = s.digest.Without(old)
	}
}

// Get returns a section, or nil.
//
//go:noinline
func (s *Set) Get(key string) *typesv1.Section {
	section, _ := tree.Open(&s.byKey).Get(key)
	return section
}

// Len returns the number of sections.
//
//go:noinline
func (s *Set) Len() int { return tree.Open(&s.byKey).Len() }

// Digest identifies the set's content.
func (s *Set) Digest() Digest { return s.digest }

// Copy returns an independent set in constant time. It counts as a write to s, but may run
// beside reads.
//
//go:noinline
func (s *Set) Copy() *Set {
	return &Set{byKey: tree.Copy(&s.byKey), digest: s.digest}
}

// All yields the sections in the order of their keys.
func (s *Set) All() iter.Seq[*typesv1.Section] {
	return func(yield func(*typesv1.Section) bool) {
		s.ascend("", func(_ string, section *typesv1.Section) bool { return yield(section) })
	}
}

// Under yields, in order, the sections whose keys start with a prefix.
func (s *Set) Under(prefix string) iter.Seq[*typesv1.Section] {
	return func(yield func(*typesv1.Section) bool) {
		s.ascend(prefix, func(key string, section *typesv1.Section) bool {
			return strings.HasPrefix(key, prefix) && yield(section)
		})
	}
}

//go:noinline
func (s *Set) ascend(from string, yield func(string, *typesv1.Section) bool) {
	tree.Open(&s.byKey).Ascend(from, yield)
}

// Files joins the sections into the text of each file.
func (s *Set) Files() map[string]string { return s.join((*typesv1.Section).GetText) }

// ShownFiles is Files as replies show them, without credentials.
func (s *Set) ShownFiles() map[string]string { return s.join(ShownText) }

// IsSecret reports whether a section holds a credential.
func IsSecret(s *typesv1.Section) bool { return s.GetMaskedText() != "" }

// ShownText returns a section's text as replies show it.
func ShownText(s *typesv1.Section) string { return cmp.Or(s.GetMaskedText(), s.GetText()) }

func (s *Set) join(text func(*typesv1.Section) string) map[string]string {
	parts := map[string][]string{}
	for section := range s.All() {
		parts[section.GetFile()] = append(parts[section.GetFile()], text(section))
	}
	files := make(map[string]string, len(parts))
	for name, texts := range parts {
		files[name] = strings.Join(texts, "")
	}
	return files
}

// Same reports whether two sections, either of which may be nil, put the same text in the same file.
func Same(a, b *typesv1.Section) bool {
	return (a == nil) == (b == nil) && a.GetFile() == b.GetFile() && a.GetText() == b.GetText()
}
