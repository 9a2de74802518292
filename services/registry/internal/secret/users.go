package secret

import (
	"fmt"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// withHashes returns a copy of an ACL in which each user has a name and this hash, and no password.
func withHashes(acl *registryv1.Acl, hash func(int, *registryv1.User) string) *registryv1.Acl {
	auth := acl.GetPolicy().GetBasicAuth()
	if auth == nil {
		return acl
	}
	acl = record.Shallow(acl)
	acl.Policy = record.Shallow(acl.GetPolicy())
	acl.Policy.BasicAuth = record.Without(auth, "users")
	for i, user := range auth.GetUsers() {
		changed := record.Without(user, "password")
		changed.PasswordHash = hash(i, user)
		acl.Policy.BasicAuth.Users = append(acl.Policy.BasicAuth.Users, changed)
	}
	return acl
}

func hideUsers(acl *registryv1.Acl) *registryv1.Acl {
	return withHashes(acl, func(int, *registryv1.User) string { return Mask })
}

// RestoreUsers returns an ACL as it is stored: with a hash for each password, and the stored hash
// for each user who has neither. It also returns the fields for which none is stored.
func RestoreUsers(acl, stored *registryv1.Acl) (restored *registryv1.Acl, unknown []string) {
	kept := map[string]string{}
	for _, user := range stored.GetPolicy().GetBasicAuth().GetUsers() {
		kept[user.GetName()] = user.GetPasswordHash()
	}
	restored = withHashes(acl, func(i int, user *registryv1.User) string {
		given := func(text string) bool { return text != "" && text != Mask }
		switch hash := kept[user.GetName()]; {
		case given(user.GetPassword()):
			return routing.HashPassword(user.GetPassword(), hash)
		case given(user.GetPasswordHash()):
			return user.GetPasswordHash()
		case hash == "":
			unknown = append(unknown, fmt.Sprintf("policy.basicAuth.users[%d].password", i))
			fallthrough
		default:
			return hash
		}
	})
	return restored, unknown
}
