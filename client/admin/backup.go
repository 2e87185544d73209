package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/internal/archive"
	"github.com/ringward/ringward/internal/durable"
)

// Backup is what a backup file holds.
type Backup struct {
	Rings int   `json:"rings"`
	Bytes int64 `json:"bytes"`
}

// Backup writes every ring, with its history, to a file that only its owner may
// read. The file is replaced in one step, and only by a backup that is whole.
//
// If a ring or some history is damaged, Backup leaves the file alone, since that
// may hold the only good copy. It writes all the rest to path+".partial", and
// returns an error that says so.
func (c *Client) Backup(ctx context.Context, path string) (Backup, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return Backup{}, fmt.Errorf("%s is not a plain file: name one", path)
	}
	file, err := durable.StageBeside(path, 0o600)
	if err != nil {
		return Backup{}, err
	}
	defer file.Discard()
	var b downloaded
	err = rest.WhileBusy(ctx, func() (err error) {
		for range c.rest.Len() {
			endpoint := c.rest.Endpoint()
			b, err = c.download(ctx, endpoint, file.File)
			if rest.Conclusive(err) || ctx.Err() != nil {
				break
			}
			c.rest.MovePast(endpoint)
		}
		return err
	})
	if err != nil {
		return Backup{}, err
	}
	target := path
	if b.omitted > 0 {
		target += ".partial"
	}
	if err := file.Commit(target); err != nil {
		return Backup{}, err
	}
	if b.omitted > 0 {
		return Backup{}, fmt.Errorf("the backup is partial, so it is in %s and %s is left as it was: it lacks %s", target, path, b.lacks())
	}
	return b.Backup, nil
}

// downloaded is a backup that may be partial.
type downloaded struct {
	Backup
	// omitted counts the rings and keys that it lacks, and firstOmitted describes one.
	omitted      int
	firstOmitted string
}

func (d *downloaded) count(r archive.Record) error {
	if r.Kind == archive.Ring {
		d.Rings++
	}
	if r.Kind != archive.Omitted {
		return nil
	}
	d.omitted++
	if d.omitted > 1 {
		return nil
	}
	return json.Unmarshal(r.JSON, &d.firstOmitted)
}

func (d *downloaded) lacks() string {
	if d.omitted == 1 {
		return d.firstOmitted
	}
	return fmt.Sprintf("%s; and %d more, named in the lines of that file that start with %q", d.firstOmitted, d.omitted-1, archive.Omitted)
}

// maxSilence is how long a coordinator may send nothing of a backup.
const maxSilence = 2 * rest.Timeout

var errStalled = errors.New("it has stopped sending")

// timerResetter restarts a timer with each write. To do so with each record would not
// be enough: on a slow link one record can take minutes.
type timerResetter struct{ silence *time.Timer }

func (p timerResetter) Write(data []byte) (int, error) {
	p.silence.Reset(maxSilence)
	return len(data), nil
}

// download has no deadline, since a backup may be large, but gives up on silence.
func (c *Client) download(ctx context.Context, endpoint string, file *os.File) (b downloaded, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(errStalled) })
	defer silence.Stop()
	allowPartial := http.Header{"Prefer": {"handling=lenient"}}
	body, err := c.rest.Open(ctx, endpoint, rest.Request{Method: http.MethodGet, Path: "/v1/backup", Header: allowPartial})
	if err != nil {
		return b, err
	}
	defer body.Close()
	if err := file.Truncate(0); err != nil {
		return b, err
	}
	out := io.NewOffsetWriter(file, 0)
	err = archive.Read(io.TeeReader(body, io.MultiWriter(out, timerResetter{silence: silence})), b.count)
	if err != nil {
		return b, fmt.Errorf("copying the backup from %s: %w", endpoint, err)
	}
	b.Bytes, err = out.Seek(0, io.SeekCurrent)
	return b, err
}
