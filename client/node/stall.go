package node

import (
	"io"
	"sync"
	"time"
)

// chunk is the most that must get through to a slow peer within the limit.
const chunk = 64 << 10

// patiently moves p, and fails the connection if a chunk of it takes longer than
// limit. It sets no deadline before then, so the server's own stay in place.
func patiently(setDeadline func(time.Time) error, limit time.Duration, move func([]byte) (int, error), p []byte) (total int, err error) {
	var mu sync.Mutex // the connection must not be touched once the handler has returned
	var over bool
	stalled := time.AfterFunc(limit, func() {
		mu.Lock()
		defer mu.Unlock()
		if !over {
			_ = setDeadline(time.Now())
		}
	})
	defer func() {
		stalled.Stop()
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	for {
		part := p[total:min(len(p), total+chunk)]
		n, err := move(part)
		if total += n; err != nil || n < len(part) || total == len(p) {
			return total, err
		}
		stalled.Reset(limit)
	}
}

// patientBody is a request's body that gives up on a caller who stops sending.
type patientBody struct {
	io.ReadCloser
	answer *answer
}

func (b *patientBody) Read(p []byte) (int, error) {
	return patiently(b.answer.control.SetReadDeadline, b.answer.ttl, b.ReadCloser.Read, p[:min(len(p), chunk)])
}
