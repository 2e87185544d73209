package console_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/console"
)

func TestEveryFileHasATypeAPolicyAndATag(t *testing.T) {
	files, err := os.ReadDir("static")
	require.NoError(t, err)
	tags := map[string]bool{}
	for _, file := range files {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		first := httptest.NewRecorder()
		require.True(t, console.Serve(first, request, file.Name()))
		assert.NotEmpty(t, first.Header().Get("Content-Type"), file.Name())
		assert.Contains(t, first.Header().Get("Content-Security-Policy"), "default-src 'none'")
		assert.NotContains(t, first.Header().Get("Content-Security-Policy"), "unsafe")

		tags[first.Header().Get("ETag")] = true
		request.Header.Set("If-None-Match", first.Header().Get("ETag"))
		again := httptest.NewRecorder()
		console.Serve(again, request, file.Name())
		assert.Equal(t, http.StatusNotModified, again.Code)
	}
	assert.Len(t, tags, len(files))
}
