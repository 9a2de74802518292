package archive

import (
	"bytes"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// keepAccess adds the tokens and revocations of the store that is replaced, so that a restore
// neither revives a credential nor logs out whoever runs it.
func keepAccess(restored, replaced *state.State) {
	for revocation := range replaced.Revocations() {
		restored.Set(record.NameOf(revocation), revocation)
	}
	for token := range replaced.Tokens() {
		if supersedes(token, restored.Token(token.GetId())) {
			restored.Set(record.NameOf(token), token)
		}
	}
}

// revivedTokens returns the ids of the tokens that a restore makes work. The store that is
// replaced has never had them or has dropped them, so it cannot say that they were not revoked.
func revivedTokens(backup, replaced *state.State, now time.Time) (ids []string) {
	for token := range backup.Tokens() {
		own := replaced.Token(token.GetId())
		known := own != nil && (bytes.Equal(own.GetHash(), token.GetHash()) || supersedes(own, token))
		if !known && state.TokenWorks(token, now) {
			ids = append(ids, token.GetId())
		}
	}
	return ids
}

// supersedes compares two tokens of one name. The other may be nil.
func supersedes(token, other *registryv1.Token) bool {
	if bytes.Equal(token.GetHash(), other.GetHash()) {
		return token.GetRevokeTime() != nil
	}
	return token.GetCreateTime().AsTime().After(other.GetCreateTime().AsTime())
}
