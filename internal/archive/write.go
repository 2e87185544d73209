package archive

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
)

// Writer writes a backup, which is whole only once it is closed.
type Writer struct {
	to  io.Writer
	sum hash.Hash
	// lines goes to both of the above. It keeps its first error for Write and Close.
	lines *bufio.Writer
}

// NewWriter starts a backup.
func NewWriter(to io.Writer) *Writer {
	sum := sha256.New()
	lines := bufio.NewWriterSize(io.MultiWriter(to, sum), 64<<10)
	fmt.Fprintf(lines, "%s%d\n", formatPrefix, Format)
	return &Writer{to: to, sum: sum, lines: lines}
}

// Write adds a record.
func (w *Writer) Write(r Record) error {
	_, err := fmt.Fprintf(w.lines, "%s %d %s\n", r.Kind, r.Number, r.JSON)
	return err
}

// Close writes the checksum.
func (w *Writer) Close() error {
	if err := w.lines.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w.to, checksumLine(w.sum))
	return err
}

func checksumLine(sum hash.Hash) string {
	return fmt.Sprintf("%s%x\n", checksumPrefix, sum.Sum(nil))
}
