//go:build unix

package released_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ringtest"
)

// The release compressed nothing, but Go's transport asks for gzip by itself.
func TestWatchersOfTheReleaseFollowACompressedStream(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(s.today)
	admin := ringtest.Admin(t, s.url())
	ringtest.Create(t, admin, "big", ringtest.Timed(0), ringtest.IDs(300)...)
	// join returns the epoch in which a new node is stable.
	join := func(t *testing.T, id string) uint64 { return ringtest.Run(t, admin, "big", ringtest.Join(id)).Epoch }

	watcher := s.spawn("", s.released.ringward, "watch", "big")
	watcher.Expect(`epoch 2 +stable`)
	watcher.Expect(fmt.Sprintf(`epoch %d +stable`, join(t, "late")))

	t.Run("curl through nginx", func(t *testing.T) {
		nginx := fleettest.StartNginx(t, fmt.Appendf(nil, "upstream localhost { server %s; }", s.addr), "localhost")
		curl := func(flags string) *processtest.Process {
			args := strings.Fields(flags + " --unix-socket " + nginx.Addr + " http://localhost/v1/rings/big/watch")
			p := processtest.Spawn(t, fleettest.Program(t, "curl"), args...)
			p.Expect(`event: snapshot`)
			return p
		}
		plain, compressed := curl("-siN"), curl("-siN --compressed")
		require.NotContains(t, plain.Output(), "Content-Encoding")
		require.Contains(t, compressed.Output(), "Content-Encoding: gzip")
		wholeEvent := fmt.Sprintf(`id: %d-\w+\ndata: \{.*\}\n\n`, join(t, "later"))
		plain.Expect(wholeEvent)
		compressed.Expect(wholeEvent)
	})
}
