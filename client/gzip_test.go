package client_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ringtest"
)

func TestClientStopsInflatingAnEventThatNeverEnds(t *testing.T) {
	var megabyte bytes.Buffer
	compressor := gzip.NewWriter(&megabyte)
	_, err := compressor.Write(bytes.Repeat([]byte("x"), 1<<20))
	require.NoError(t, err)
	require.NoError(t, compressor.Close())

	ctx, giveUp := context.WithCancel(ringtest.Context(t))
	defer giveUp()
	first := make(chan struct{}, 1)
	first <- struct{}{}
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-first:
		default: // the client has dropped the first stream
			giveUp()
			<-r.Context().Done()
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		for {
			if _, err := w.Write(megabyte.Bytes()); err != nil {
				return
			}
		}
	}))
	defer endless.Close()
	_, err = client.Dial(ctx, client.Config{Endpoints: []string{endless.URL}, Ring: "r"})
	require.ErrorContains(t, err, "which no ring needs")
}
