// Package sealed encrypts what a store or a backup has of certificates' keys.
package sealed

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/services/registry/internal/history"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

const (
	// A sealed value is marker, the key's id, a nonce and AES-256-GCM, with its name as further
	// data. No protobuf message starts with a zero.
	marker  = "\x00\x01"
	idBytes = 8

	leastKeyLength = 32
	// noKey as the first line has values written in the clear, while the other lines still open them.
	noKey = "none"
)

// ErrNoKey means that a value was encrypted with a key that the keyring lacks.
var ErrNoKey = errors.New("it is encrypted")

// Keyring is the keys of a key file. The zero value has none, and seals nothing.
type Keyring struct {
	file string
	keys []key
	// sealing is nil if values are written in the clear.
	sealing *key
}

type key struct {
	// prefix starts each value that the key has sealed.
	prefix []byte
	cipher.AEAD
}

// ReadKeyring reads a file with one key to a line, of which the first seals. With no name it has none.
func ReadKeyring(file string) (Keyring, error) {
	k := Keyring{file: file}
	if file == "" {
		return k, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return k, fmt.Errorf("read the encryption key file: %w", err)
	}
	const how = `make one with "openssl rand -base64 32"`
	seals := true
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#':
		case len(k.keys) == 0 && strings.EqualFold(line, noKey):
			seals = false
		case len(line) < leastKeyLength || strings.ContainsFunc(line, func(r rune) bool { return r <= ' ' || r > '~' }):
			return k, fmt.Errorf("line %d of %s is not a key, which is at least %d ASCII characters without spaces; %s", i+1, file, leastKeyLength, how)
		default:
			derived, err := derive(line)
			if err != nil {
				return k, err
			}
			k.keys = append(k.keys, derived)
		}
	}
	if len(k.keys) == 0 {
		return k, fmt.Errorf("%s has no key; %s", file, how)
	}
	if seals {
		k.sealing = &k.keys[0]
	}
	return k, nil
}

func derive(line string) (key, error) {
	material, err := hkdf.Key(sha256.New, []byte(line), nil, "rattan store", idBytes+32)
	if err != nil {
		return key{}, err
	}
	block, err := aes.NewCipher(material[idBytes:])
	if err != nil {
		return key{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return key{prefix: append([]byte(marker), material[:idBytes]...), AEAD: aead}, err
}

// Seals reports whether what is written is encrypted.
func (k Keyring) Seals() bool { return k.sealing != nil }

// mayHoldKey takes in history, which has each record's earlier forms, and holds, which have its last good section.
func mayHoldKey(name string) bool {
	return strings.HasPrefix(name, string(record.Certificates)+"/") || strings.HasPrefix(name, string(record.Holds)+"/") || history.OwnsConfig(name)
}

// Seal returns a change as it is to be kept.
func (k Keyring) Seal(c store.Change) store.Change {
	if k.Seals() && len(c.Value) > 0 && mayHoldKey(c.Key) {
		c.Value = k.sealing.Seal(slices.Clone(k.sealing.prefix), nil, c.Value, []byte(c.Key))
	}
	return c
}

// Open is the reverse of Seal, for any of the keys or for none.
func (k Keyring) Open(c store.Change) (store.Change, error) {
	if !bytes.HasPrefix(c.Value, []byte(marker)) {
		return c, nil
	}
	for _, key := range k.keys {
		if sealed, ok := bytes.CutPrefix(c.Value, key.prefix); ok {
			value, err := key.Open(nil, nil, sealed, []byte(c.Key))
			if err != nil {
				return c, fmt.Errorf("%.300s is damaged: %w", c.Key, err)
			}
			return store.Change{Key: c.Key, Value: value}, nil
		}
	}
	if k.file == "" {
		return c, fmt.Errorf("%.300s cannot be read: %w, and the registry has no --encryption-key-file", c.Key, ErrNoKey)
	}
	return c, fmt.Errorf("%.300s cannot be read: %w with a key that %s does not have; add that key as a further line", c.Key, ErrNoKey, k.file)
}

// isCurrent reports whether a change is kept as Seal would keep it now.
func (k Keyring) isCurrent(c store.Change) bool {
	if k.Seals() && mayHoldKey(c.Key) {
		return bytes.HasPrefix(c.Value, k.sealing.prefix)
	}
	return !bytes.HasPrefix(c.Value, []byte(marker))
}
