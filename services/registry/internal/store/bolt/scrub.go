package bolt

import (
	"errors"
	"os"

	"go.etcd.io/bbolt"
)

// Scrub overwrites the pages that are free, which still have what was last written to them.
// Nothing may be reading meanwhile: an open read goes on using pages after they are freed.
func (s *Store) Scrub() error {
	file, err := os.OpenFile(s.db.Path(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	zeros := make([]byte, s.db.Info().PageSize)
	err = s.db.View(func(tx *bbolt.Tx) error {
		for id := 0; ; id++ {
			page, err := tx.Page(id)
			if page != nil && page.Type == "free" {
				_, err = file.WriteAt(zeros, int64(id)*int64(len(zeros)))
			}
			if page == nil || err != nil {
				return err
			}
		}
	})
	return errors.Join(err, file.Sync(), file.Close())
}
