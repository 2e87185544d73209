package coordinator_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestBackupIsOfOneInstant(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t, func(c *server.Config) { c.Coordinator.KeepEpochs = 5 })
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	stop, stopped := make(chan struct{}), make(chan error, 1)
	go func() { stopped <- makeEpochsUntil(t.Context(), s.Admin, stop) }()
	var backup []byte
	ringtest.Eventually(t, "history to be pruned", func() bool {
		backup = backUp(t, s.Admin)
		epoch := restoration(t, s.Config.Store, backup).Backup.Rings[0].Ring.Epoch()
		require.NotContains(t, string(backup), fmt.Sprintf("\ndelta %d ", epoch+1))
		require.Contains(t, string(backup), fmt.Sprintf("\nentry %d ", epoch))
		return !bytes.Contains(backup, []byte("\nentry 1 "))
	})
	close(stop)
	require.NoError(t, <-stopped)
	restore(t, s, backup)
	ringAt(t, s.Admin, "a", restoration(t, s.Config.Store, backup).Backup.Rings[0].Ring.Epoch())
}

// makeEpochsUntil marks node n1 of ring a down and up, again and again.
func makeEpochsUntil(ctx context.Context, a *admin.Client, stop <-chan struct{}) error {
	for up := false; ; up = !up {
		_, err := a.Run(ctx, "a", change.Batch{Update: []change.Member{{ID: "n1", Fields: change.Fields{Up: &up}}}})
		if err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		default:
		}
	}
}
