package coordinator_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
	rules "github.com/ringward/ringward/transition/restore"
)

func TestARestoreSaysWhatItRevertsOfATimedRing(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(*testing.T) ringstore.Config{
		"embedded": func(t *testing.T) ringstore.Config { return ringstore.Config{DataDir: t.TempDir()} },
		"external": func(t *testing.T) ringstore.Config {
			return ringstore.Config{Endpoints: []string{etcdtest.Lone(t).URL}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := ringtest.Start(t, func(c *server.Config) { c.Store = store(t) })
			ringtest.Create(t, s.Admin, "a", smallTimed, "n1", "n2")
			ringtest.Create(t, s.Admin, "unchanged", smallTimed, "n1")
			backup := backUp(t, s.Admin)
			ringtest.Run(t, s.Admin, "a", change.Batch{Join: ringtest.Join("n3").Join, Leave: []string{"n2"}})
			ringtest.Create(t, s.Admin, "later", smallTimed, "n1")
			before := ringAt(t, s.Admin, "a", 0)
			file := filepath.Join(t.TempDir(), "ring")
			follower := ringtest.Dial(t, client.Config{Endpoints: []string{s.URL}, Ring: "a", File: file})
			ringtest.Until(t, follower, "the newest epoch", func(r *ring.Ring) bool { return r.Epoch() == before.Epoch() })

			restoreWith := func(kept ...*ring.Ring) (said []rules.Reversion) {
				s.Stop()
				r := restoration(t, s.Config.Store, backup, kept...)
				r.Reverting = func(found []rules.Reversion) { said = found }
				restored, err := coordinator.Restore(t.Context(), r)
				require.NoError(t, err)
				require.True(t, restored.Compared)
				s.Restart()
				return said
			}
			said := restoreWith()
			require.Len(t, said, 2)
			assert.Equal(t, []string{"n3 at n3.test:80 is no longer a member", "n2 at n2.test:80 is a member again"}, said[0].Phrases)
			assert.Equal(t, []string{"it is deleted, since the backup lacks it"}, said[1].Phrases)

			var kept *ring.Ring
			ringtest.Eventually(t, "the client to keep the displaced ring", func() bool {
				kept, _ = client.ReadFile(file + client.BeforeRestoreSuffix)
				return kept != nil
			})
			assert.Equal(t, before.Checksum(), kept.Checksum())
			assert.Equal(t, before.Checksum(), said[0].Displaced.Checksum())

			assert.Empty(t, restoreWith(kept, said[1].Displaced))
			requireSameOwners(t, before, ringAt(t, s.Admin, "a", 0))
			assert.Equal(t, 1, ringAt(t, s.Admin, "later", 0).NumNodes())
		})
	}
}
