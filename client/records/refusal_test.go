package records_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestADeadlineDoesNotHideWhyAnOwnerRefused(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive)
	f.join("a")
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	refused := false
	refuseAndThenHang := roundTripper(func(*http.Request) (*http.Response, error) {
		if refused {
			cancel()
			return nil, ctx.Err()
		}
		refused = true
		reply := httptest.NewRecorder()
		guard.WriteError(reply, &guard.Refusal{Reason: "its Acquire keeps failing"})
		return reply.Result(), nil
	})
	store, err := records.NewClient(f.ring, records.ClientConfig{HTTPClient: &http.Client{Transport: refuseAndThenHang}})
	require.NoError(t, err)
	defer store.Close()
	require.ErrorContains(t, store.Put(ctx, "key", nil), "its Acquire keeps failing")
}
