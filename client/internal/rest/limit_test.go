package rest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReplyWithNoEndIsGivenUp(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, err := io.WriteString(w, `"`)
		for err == nil {
			_, err = io.WriteString(w, strings.Repeat("x", 4096))
		}
	}))
	defer server.Close()
	c, err := New(Config{Endpoints: []string{server.URL}})
	require.NoError(t, err)
	defer c.Close()
	c.maxReply = 1 << 20
	_, err = Get[string](t.Context(), c, Request{Method: http.MethodGet, Path: "/"})
	require.ErrorContains(t, err, "over the limit of 1 MiB")
}
