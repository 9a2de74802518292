package pki

import (
	"bytes"
	"fmt"
	"os"
	"strings"
)

const (
	certificateBlock = "CERTIFICATE"
	keyBlock         = "PRIVATE KEY"
	blockStart       = "-----BEGIN "
)

// ReadPEM reads a file of PEM blocks, as tidy leaves it.
func ReadPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is binary or UTF-16; it must be PEM text", path)
	}
	return tidy(string(text)), err
}

// tidy takes out what would hide a block: byte order marks, carriage returns, indentation, and
// the missing line break where two files were joined.
func tidy(text string) []byte {
	var tidied []byte
	for line := range strings.Lines(strings.NewReplacer("\uFEFF", "", "\r", "\n", blockStart, "\n"+blockStart).Replace(text)) {
		if line = strings.TrimSpace(line); line != "" {
			tidied = append(append(tidied, line...), '\n')
		}
	}
	return tidied
}
