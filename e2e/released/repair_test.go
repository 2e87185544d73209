//go:build unix

package released_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRepairBesideReleasedNodes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(s.today)
	f := newKVFleet(s, "--replicas 3")
	f.join(s.released, "a", "b")
	f.join(s.today, "c")
	untilWell := func() { until(t, "no replica to be behind", func() bool { return s.ring("kv").Degraded == 0 }) }
	repair := func() (string, error) {
		stdout, _, err := s.try(s.today, s.operatorToken, "repair", "kv")
		return stdout, err
	}

	// Nobody remembers what c misses, and that does not keep it behind.
	stop(t, f.nodes["c"].Process)
	store := gateways{addrs: []string{f.nodes["a"].addr}, client: http.DefaultClient}
	for i := range 20 {
		require.NoError(t, store.Put(t.Context(), fmt.Sprint("key", i), []byte("value")))
	}
	f.join(s.today, "c")
	untilWell()
	stdout, err := repair()
	require.Error(t, err)
	require.Contains(t, stdout, "Repair 1 is incomplete")
	require.Regexp(t, `\na .* takes no part in repair: upgrade`, stdout)

	f.upgrade("a")
	f.upgrade("b")
	untilWell()
	stdout, err = repair()
	require.NoError(t, err)
	require.Contains(t, stdout, "Repair 2 is done")
}
