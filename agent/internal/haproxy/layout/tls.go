package layout

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

// certificate adds a file to the list, which is nil while the config has no TLS listener.
func (r *renderer) certificate(list *bytes.Buffer, c *plan.Certificate) {
	if list != nil {
		list.WriteString(c.Listing())
	}
	if c.File == haproxycfg.DefaultCertificateFile {
		fmt.Fprintf(r.notes, "%s %s\n", c.File, c.Note())
	}
}

// RemoveStrayKeys removes the files of certificates that this writer did not write, such as those
// that were deleted while no agent ran. It follows a Write of files that load.
func (w *Writer) RemoveStrayKeys() error {
	entries, err := os.ReadDir(filepath.Join(w.dir, haproxycfg.CertificatesDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name := haproxycfg.CertificatesDir + "/" + entry.Name()
		if _, own := w.written[name]; !own && !entry.IsDir() {
			err = errors.Join(err, os.Remove(filepath.Join(w.dir, name)))
		}
	}
	return err
}
