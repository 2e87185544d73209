package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/ringward/ringward/client/internal/disk"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/internal/archive"
)

// Backup is what a backup file holds.
type Backup struct {
	Rings int   `json:"rings"`
	Bytes int64 `json:"bytes"`
}

// Backup writes every ring, with its history, to a file that only its owner may
// read. The file is replaced at once, and only by a backup that is whole.
func (c *Client) Backup(ctx context.Context, path string) (b Backup, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return b, fmt.Errorf("%s is not a plain file: name one", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return b, err
	}
	defer os.Remove(file.Name())
	err = rest.WhileBusy(ctx, func() (err error) {
		for range c.rest.Len() {
			endpoint := c.rest.Endpoint()
			b, err = c.download(ctx, endpoint, file)
			if rest.Conclusive(err) || ctx.Err() != nil {
				break
			}
			c.rest.Shun(endpoint)
		}
		return err
	})
	if err := disk.Replace(path, file, err); err != nil {
		return Backup{}, err
	}
	return b, disk.SyncDirectory(filepath.Dir(path))
}

const longestSilence = 2 * rest.Patience

var errStalled = errors.New("it has stopped sending")

// postponer restarts a timer with each write. On a slow link one record can take minutes.
type postponer struct{ silence *time.Timer }

func (p postponer) Write(data []byte) (int, error) {
	p.silence.Reset(longestSilence)
	return len(data), nil
}

// download has no deadline, since a backup may be large, but gives up on silence.
func (c *Client) download(ctx context.Context, endpoint string, file *os.File) (b Backup, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(longestSilence, func() { cancel(errStalled) })
	defer silence.Stop()
	body, err := c.rest.Open(ctx, endpoint, rest.Request{Method: http.MethodGet, Path: "/v1/backup"})
	if err != nil {
		return b, err
	}
	defer body.Close()
	if err := file.Truncate(0); err != nil {
		return b, err
	}
	out := io.NewOffsetWriter(file, 0)
	err = archive.Read(io.TeeReader(body, io.MultiWriter(out, postponer{silence})), func(r archive.Record) error {
		if r.Kind == archive.Ring {
			b.Rings++
		}
		return nil
	})
	if err != nil {
		return b, fmt.Errorf("copying the backup from %s: %w", endpoint, err)
	}
	b.Bytes, err = out.Seek(0, io.SeekCurrent)
	return b, err
}
