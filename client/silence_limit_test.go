package client

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheLimitOnSilenceIsShortOnlyWhileTheClientIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &silenceTimer{limit: time.Hour}
		// silentConnection returns how long one lasts, on the test's simulated clock.
		silentConnection := func(meanwhile func()) time.Duration {
			began := time.Now()
			ended := make(chan struct{})
			s.start(func() { close(ended) })
			defer s.stop()
			meanwhile()
			<-ended
			return time.Since(began)
		}
		expectThird := func() { s.expect(3) }

		s.epochArrived(2)
		require.Equal(t, time.Hour, silentConnection(func() {}))
		require.Equal(t, time.Second, silentConnection(expectThird))
		require.Equal(t, 2*time.Second, silentConnection(expectThird), "the next coordinator is given longer")
		s.epochArrived(3)
		require.Equal(t, time.Hour, silentConnection(expectThird), "a client that has caught up stays")
	})
}
