package node_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// hangingStore is a memory whose Delete or Import hangs until its context ends, while that is switched on.
type hangingStore struct {
	*memory
	inDelete, inImport atomic.Bool
}

func (s *hangingStore) Delete(ctx context.Context, spans ring.Spans) error {
	if s.inDelete.Load() {
		return hang(ctx, nil)
	}
	return s.memory.Delete(ctx, spans)
}

func (s *hangingStore) Import(ctx context.Context, r io.Reader) error {
	if s.inImport.Load() {
		return hang(ctx, nil)
	}
	return s.memory.Import(ctx, r)
}

func (f *fleet) hangingConfig(id string) (node.Config, *hangingStore) {
	config := f.config(id)
	store := &hangingStore{memory: config.Store.(*memory)}
	config.Store = store
	return config, store
}

// requireGivenUp waits until a node has cost a wave for this cause, and then checks that all keys are served.
func (f *fleet) requireGivenUp(id, cause string) {
	require.Equal(f.t, id, f.untilWaitingOn(cause+"; it is left out").Node)
	f.writeAllKeys()
	f.requireFilled()
}

func TestAJoinerWhoseDeleteHangsCostsOneWave(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	f.joinSources("a")
	config, store := f.hangingConfig("b")
	store.inDelete.Store(true)
	b := f.start(config)
	b.store = store.memory
	f.requireGivenUp("b", "its store's Delete has made no progress for 2s")
	store.inDelete.Store(false)
	require.NoError(t, b.Ready(f.ctx))
	f.requireFilled()
}

func TestASharedJoinerWhoseImportHangsCostsOneWave(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(1)))
	f.joinSources("a")
	config, store := f.hangingConfig("b")
	store.inImport.Store(true)
	f.start(config)
	f.requireGivenUp("b", "its store's Import has made no progress for 2s")
}

func TestAJoinerThatCannotBeReachedGetsNoKeys(t *testing.T) {
	for cause, addrOf := range map[string]func(t *testing.T, other *member) string{
		"another node, or a node of another ring, has this address": func(_ *testing.T, other *member) string {
			return other.server.URL
		},
		"context deadline exceeded": func(t *testing.T, _ *member) string {
			silent := httptest.NewUnstartedServer(http.NotFoundHandler())
			t.Cleanup(silent.Close)
			return silent.Listener.Addr().String()
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, withShortLease(shared(1)))
			a := f.joinSources("a")[0]
			config := f.config("b")
			config.Addr = addrOf(t, a)
			b, err := node.Start(f.ctx, config)
			require.NoError(t, err)
			t.Cleanup(func() { _ = b.Close() })
			f.requireGivenUp("b", cause)
			require.Contains(t, f.untilWaitingOn(cause).Why, "this node cannot be reached at "+config.Addr)
			require.Zero(t, f.latest().Share("b"))
		})
	}
}

func TestAnExportThatIgnoresItsContextDoesNotHoldCutover(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	a := f.joinSources("a")[0]
	var tried atomic.Bool
	a.beforeExport(func(context.Context, io.Writer) error {
		if !tried.Swap(true) {
			a.server.CloseClientConnections()
			<-t.Context().Done()
		}
		return nil
	})
	f.join("b")
	f.requireFilled()
}
