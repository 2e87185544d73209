package server_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// stallingLog holds up the handler that logs a ring's deletion.
type stallingLog struct {
	slog.Handler
	entered, release chan struct{}
}

func (stallingLog) Enabled(context.Context, slog.Level) bool { return true }

func (l stallingLog) Handle(_ context.Context, r slog.Record) error {
	if r.Message == "ring deleted" {
		close(l.entered)
		<-l.release
	}
	return nil
}

func TestCloseWaitsForHandlers(t *testing.T) {
	t.Parallel()
	s := start(t)
	log := stallingLog{Handler: slog.DiscardHandler, entered: make(chan struct{}), release: make(chan struct{})}
	s.Config.Log = slog.New(log)
	s.Restart()
	conn := s.dial("DELETE /v1/rings/r?force=true HTTP/1.1\nHost: localhost\n\n")
	<-log.entered
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.Stop()
	}()
	requireClosed(t, conn)
	select {
	case <-closed:
		assert.Fail(t, "the store was closed under a running handler")
	case <-time.After(500 * time.Millisecond):
	}
	close(log.release)
	<-closed
}
