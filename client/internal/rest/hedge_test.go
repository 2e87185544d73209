package rest_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/internal/rest"
)

func hangs(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // until then, the server would not see the caller leave
	<-r.Context().Done()
}

func echoes(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%q", r.URL.RawQuery) }

func fails(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func TestSendHedged(t *testing.T) {
	secondAsked := make(chan struct{})
	slowFirst := func(w http.ResponseWriter, r *http.Request) {
		<-secondAsked
		echoes(w, r)
	}
	hungSecond := func(w http.ResponseWriter, r *http.Request) {
		close(secondAsked)
		hangs(w, r)
	}
	for name, c := range map[string]struct {
		coordinators []http.HandlerFunc
		late, limit  time.Duration
		want, err    string
		next         int // the coordinator that a later call would ask
	}{
		"the first holds its reply":     {coordinators: []http.HandlerFunc{echoes, echoes}, late: time.Hour, want: "wait=1ms"},
		"those after it do not":         {coordinators: []http.HandlerFunc{hangs, hangs, echoes}, late: time.Millisecond, next: 2},
		"a failure is not waited out":   {coordinators: []http.HandlerFunc{fails(503), echoes}, late: time.Hour, next: 1},
		"a refusal is final":            {coordinators: []http.HandlerFunc{fails(410), echoes}, late: time.Hour, err: "410"},
		"all fail":                      {coordinators: []http.HandlerFunc{fails(503), fails(502)}, late: time.Hour, err: "502", next: 1},
		"all hang":                      {coordinators: []http.HandlerFunc{hangs, hangs}, late: time.Millisecond, limit: 50 * time.Millisecond, err: "deadline", next: 1},
		"one that is late still counts": {coordinators: []http.HandlerFunc{slowFirst, hungSecond}, late: time.Millisecond, want: "wait=1ms"},
	} {
		t.Run(name, func(t *testing.T) {
			var urls []string
			for _, handler := range c.coordinators {
				server := httptest.NewServer(handler)
				defer server.Close()
				urls = append(urls, server.URL)
			}
			caller, err := rest.New(rest.Config{Endpoints: urls})
			require.NoError(t, err)
			defer caller.Close()
			ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(c.limit, 10*time.Second))
			defer cancel()
			got, err := rest.SendHedged[string](ctx, caller, rest.Request{Method: http.MethodPut, Wait: time.Millisecond}, 0, c.late)
			if c.err == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.err)
			}
			require.Equal(t, c.want, got)
			require.Equal(t, urls[c.next], caller.Endpoint())
		})
	}
}
