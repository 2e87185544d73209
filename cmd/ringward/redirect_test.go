package main

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
)

func TestACommandNamesARedirect(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, s.URL+r.URL.RequestURI(), http.StatusMovedPermanently)
	}))
	defer front.Close()
	for _, args := range [][]string{{"ring", "create", "r"}, {"join", "r", "a", "--addr", "a:1"}, {"watch", "r"}} {
		out, err := exec.CommandContext(ringtest.Context(t), "ringward", append(args, "--server", front.URL)...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), "a redirect to "+s.URL+",")
	}
}
