package main

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// Somebody else creates the ring after the command has found that there is none.
func TestARingThatIsCreatedMeanwhileIsNotAltered(t *testing.T) {
	s := ringtest.Start(t)
	target, err := url.Parse(s.URL)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	theirs := ringtest.Timed(0)
	theirs.Placement = ring.Nginx
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			_, err := s.Admin.PutRing(r.Context(), filepath.Base(r.URL.Path), theirs)
			assert.NoError(t, err)
		}
		forward.ServeHTTP(w, r)
	}))
	defer front.Close()
	config := filepath.Join(t.TempDir(), "nginx.conf")
	require.NoError(t, os.WriteFile(config, []byte("upstream app { hash $uri consistent; server 10.0.0.1:80; }\n"), 0o600))

	for name, args := range map[string][]string{
		"created":  {"ring", "create", "created"},
		"imported": {"import", "imported", config, "--from", "nginx"},
	} {
		status, printed := runLine(t, append(args, "--overlap", "1h", "--server", front.URL)...)
		assert.Equal(t, exitFailed, status, printed)
		assert.Contains(t, printed, "ring "+name+" exists")
		r, err := s.Admin.Ring(t.Context(), name)
		require.NoError(t, err)
		assert.Zero(t, r.Overlap, name)
	}

	status, printed := runLine(t, "ring", "create", "same", "--overlap", "0s", "--server", front.URL)
	assert.Equal(t, exitDone, status, printed)
	assert.Contains(t, printed, "exists already, with these settings")

	_, err = s.Admin.CreateRing(t.Context(), "same", change.Settings{})
	assert.ErrorContains(t, err, "ring same exists")
}
