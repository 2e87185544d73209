package agent

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
)

const pingLimit = 2 * time.Second

// keepBusy makes calls until the session ends, or for twice pingLimit.
func keepBusy(s *session) {
	for end := time.Now().Add(2 * pingLimit); time.Now().Before(end) && sleep(s.ctx, 10*time.Millisecond); {
		_, _ = s.get(s.ctx, []string{labelKey})
	}
}

func TestABusyApplicationIsNotHung(t *testing.T) {
	t.Parallel()
	app := &testApp{}
	s := openStorage(t, app, ringtest.Patience).session
	app.intercept("/ringward/ping", func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true })
	s.tasks.Go(func() { s.keepPinging(pingLimit) })
	keepBusy(s)
	require.NoError(t, s.failure())
	<-s.ctx.Done()
	require.ErrorContains(t, s.failure(), "no ping")
}

func TestAnApplicationThatFailsItsPingsIsNotWellHoweverBusy(t *testing.T) {
	t.Parallel()
	app := &testApp{}
	s := openStorage(t, app, ringtest.Patience).session
	app.intercept("/ringward/ping", func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	s.tasks.Go(func() { s.keepPinging(pingLimit) })
	for end := time.Now().Add(ringtest.Patience); s.failure() == nil && time.Now().Before(end); {
		keepBusy(s)
	}
	require.ErrorContains(t, s.failure(), "/ringward/ping with 503")
}
