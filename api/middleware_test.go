package api

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/metrics"
)

// BenchmarkMiddleware runs an empty handler with and without the middleware.
func BenchmarkMiddleware(b *testing.B) {
	configureLibraries()
	file := filepath.Join(b.TempDir(), "credentials.json")
	credential, token, err := access.New("app", access.Reader, []string{"cache"})
	require.NoError(b, err)
	require.NoError(b, access.Add(file, credential))
	keyring, err := access.Open(file, slog.Default())
	require.NoError(b, err)
	for _, mode := range []string{"none", "loopback", "credential"} {
		b.Run(mode, func(b *testing.B) {
			s := &server{engine: gin.New(), metrics: metrics.New(""), routes: map[routeKey]*servedRoute{}, localOnly: mode == "loopback"}
			s.keyring = access.Empty(slog.Default(), false)
			if mode != "none" {
				s.engine.Use(s.middleware)
			}
			if mode == "credential" {
				s.keyring = keyring
			}
			s.handleUndocumented(route{id: lookupID, method: http.MethodGet, path: ringPath + "/lookup", role: access.Reader}, func(*gin.Context) {})
			w := httptest.NewRecorder()
			r := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:7400/v1/rings/cache/lookup", nil)
			r.Header.Set("Authorization", "Bearer "+token)
			b.ReportAllocs()
			for b.Loop() {
				s.engine.ServeHTTP(w, r)
			}
			require.Equal(b, http.StatusOK, w.Code)
		})
	}
}
