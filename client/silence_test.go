package client_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
)

func TestAnExpectedEpochIsSoughtElsewhere(t *testing.T) {
	paused, other := newScripted(t), newScripted(t)
	h := newHistory(t, "u", 3)
	c, _ := paused.connect(client.Config{Endpoints: []string{other.URL}, Silence: time.Hour}, h.snapshot(2))
	c.Expect(3)

	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	arrived := make(chan error, 1)
	go func() { arrived <- c.WaitFor(ctx, 3) }()
	// On a busy machine the client may give up on an answer, and come back for another.
	for {
		select {
		case w := <-other.watches:
			w.send(h.deltas[3])
			w.status <- http.StatusOK
			require.Equal(t, h.mark(2), w.lastEventID)
		case err := <-arrived:
			require.NoError(t, err)
			return
		}
	}
}
