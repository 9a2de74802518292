package state

import (
	"iter"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// access is the records that say who may call.
type access struct {
	tokens, revocations table
	// version is new after each change to them. Only its address matters.
	version *byte
}

func (a *access) copy() access {
	return access{tokens: a.tokens.copy(), revocations: a.revocations.copy(), version: a.version}
}

// StoredKinds is Kinds with those that only an admin's calls reach, and that no watch sends.
func StoredKinds() []record.Kind { return append(Kinds(), record.Tokens, record.Revocations) }

// SameAccess reports, in constant time, whether no token or revocation was written between two states.
func (s *State) SameAccess(other *State) bool { return s.access.version == other.access.version }

// Token returns a token, or nil.
func (s *State) Token(id string) *registryv1.Token {
	return get[*registryv1.Token](&s.access.tokens, id)
}

// TokenWorks reports whether a token is neither revoked nor expired.
func TokenWorks(token *registryv1.Token, now time.Time) bool {
	return token.GetRevokeTime() == nil && (token.GetExpireTime() == nil || now.Before(token.GetExpireTime().AsTime()))
}

// Tokens yields all tokens.
func (s *State) Tokens() iter.Seq[*registryv1.Token] {
	return ascend[*registryv1.Token](&s.access.tokens, "")
}

// Revocations yields all revocations.
func (s *State) Revocations() iter.Seq[*registryv1.Revocation] {
	return ascend[*registryv1.Revocation](&s.access.revocations, "")
}
