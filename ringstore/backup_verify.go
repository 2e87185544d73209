package ringstore

import (
	"io"

	"github.com/ringward/ringward/internal/archive"
)

// VerifyBackup makes the checks of ReadBackup in one pass, with at most two rings
// in memory. It calls takeTurn before it builds a ring from a record of so many bytes.
func VerifyBackup(file io.Reader, takeTurn func(bytes int) (done func(), err error)) error {
	var b Backup
	return archive.Read(file, func(r archive.Record) error {
		if r.Kind == archive.Ring {
			done, err := takeTurn(len(r.JSON))
			if err != nil {
				return err
			}
			defer done()
		}
		err := b.addRecord(r)
		if len(b.Rings) > 1 { // the last one stays, since the next must sort after it
			b.Rings = append(b.Rings[:0], b.Rings[1])
		}
		return err
	})
}
