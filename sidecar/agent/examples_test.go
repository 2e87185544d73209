package agent

import (
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

// Any web page can have a browser POST to loopback, though not with a header of its own.
func TestTheExamplesTakeNoCallWithoutASession(t *testing.T) {
	t.Parallel()
	for program, script := range map[string]string{"node": "node-store/store.js", "python3": "python-worker/worker.py"} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip(err)
			}
			addr := addrtest.Free(t)
			host, port, _ := net.SplitHostPort(addr)
			app := exec.CommandContext(t.Context(), program, filepath.Join("../../examples", script), filepath.Join(t.TempDir(), "data"))
			app.Env = append(os.Environ(), "HOST="+host, "PORT="+port)
			require.NoError(t, app.Start())
			t.Cleanup(func() { _ = app.Wait() })
			s := newSession(addr, ringtest.Patience, slog.New(slog.DiscardHandler))
			defer s.close()
			require.NoError(t, s.open(ringtest.Context(t)))

			for _, name := range []string{"start", "ping"} {
				response, err := http.Post("http://"+addr+controlPath+name, "text/plain", strings.NewReader("{}"))
				require.NoError(t, err)
				response.Body.Close()
				assert.Equal(t, http.StatusMisdirectedRequest, response.StatusCode, name)
			}
			assert.NoError(t, s.call(t.Context(), "ping", struct{}{}, nil))
		})
	}
}
