package routing

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// Mask stands for a credential in replies. In a write it means: keep what is stored.
const Mask = "********"

const (
	// HAProxy works out a crypt(3) hash for each request, on a thread that others wait for.
	maxBcryptCost = 10
	maxRounds     = 100_000
)

var (
	saltedHash = regexp.MustCompile(`^\$salted-sha256\$([A-Z2-7]{26})\$([0-9A-F]{64})$`)
	cryptHash  = regexp.MustCompile(`^\$(?:1\$[./0-9A-Za-z]{1,8}\$[./0-9A-Za-z]{22}` +
		`|5\$(?:rounds=([1-9][0-9]{3,8})\$)?[./0-9A-Za-z]{1,16}\$[./0-9A-Za-z]{43}` +
		`|6\$(?:rounds=([1-9][0-9]{3,8})\$)?[./0-9A-Za-z]{1,16}\$[./0-9A-Za-z]{86}` +
		`|2[aby]\$(0[4-9]|[1-3][0-9])\$[./0-9A-Za-z]{53}` +
		`|y\$j9T\$(?:[./0-9A-Za-z]{4}){0,20}(?:[./0-9A-Za-z][./01])?\$[./0-9A-Za-z]{43})$`)
)

// HashPassword returns a hash that HAProxy can check from a map, and so with no reload. It returns
// the stored hash if that is of the same password, so that writing it again changes nothing.
func HashPassword(password, stored string) string {
	if salt, _, ok := SaltedHash(stored); ok && subtle.ConstantTimeCompare([]byte(salted(password, salt)), []byte(stored)) == 1 {
		return stored
	}
	return salted(password, rand.Text()[:26])
}

func salted(password, salt string) string {
	return fmt.Sprintf("$salted-sha256$%s$%X", salt, sha256.Sum256([]byte(password+salt)))
}

// SaltedHash takes apart what HashPassword made. The digest is of the password and then the salt.
func SaltedHash(hash string) (salt, digest string, ok bool) {
	if parts := saltedHash.FindStringSubmatch(hash); parts != nil {
		return parts[1], parts[2], true
	}
	return "", "", false
}

// CheckCryptHash says why a text is not a crypt(3) hash that proxies take. It never repeats the text.
func CheckCryptHash(hash string) error {
	parts := cryptHash.FindStringSubmatch(hash)
	if parts == nil {
		return errors.New(`it is not a whole $1$, $5$, $6$, $2b$ or $y$j9T$ hash, as from "mkpasswd" or "htpasswd -B"; HAProxy cannot check $apr1$ or {SHA}`)
	}
	rounds, _ := strconv.Atoi(parts[1] + parts[2])
	if cost, _ := strconv.Atoi(parts[3]); rounds > maxRounds || cost > maxBcryptCost {
		return fmt.Errorf("proxies would work it out for each request, so it may have at most %d rounds, or a bcrypt cost of %d", maxRounds, maxBcryptCost)
	}
	return nil
}
