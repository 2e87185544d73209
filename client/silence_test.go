package client_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
)

func TestAnExpectedEpochIsSoughtElsewhere(t *testing.T) {
	paused, slow := newScripted(t), newScripted(t)
	h := newHistory(t, "u", 3)
	c, _ := paused.connect(client.Config{Endpoints: []string{slow.URL}, Silence: time.Hour}, h.snapshot(2))
	c.Expect(3)
	w := slow.stream()
	require.Equal(t, h.mark(2), w.lastEventID)
	// The second coordinator is given longer than the first.
	lateAnswer := time.AfterFunc(1200*time.Millisecond, func() { w.send(h.deltas[3]) })
	defer lateAnswer.Stop()
	awaitEpoch(t, c, 3)
	c.Expect(3)
	require.Never(t, func() bool { return c.Status().Endpoint == slow.URL && !c.Status().Connected },
		1300*time.Millisecond, 10*time.Millisecond, "a client that has caught up stays")
}
