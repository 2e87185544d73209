//go:build unix

package rolling_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
)

const module = "github.com/ringward/ringward/"

var (
	exclusive = []string{"--handoff", "exclusive"}

	services = map[string]service{
		"shared":    {program: module + "examples/kv/cmd/kv", keepsData: true, ringFlags: []string{"--replicas", "3"}, traffic: storeTraffic},
		"exclusive": {program: module + "examples/kv/cmd/kv", keepsData: true, onlyCopy: true, ringFlags: exclusive, traffic: storeTraffic},
		"stateless": {program: module + "examples/counter", ringFlags: exclusive, traffic: counterTraffic},
		"memory":    {program: module + "e2e/rolling/testdata/memory", ringFlags: exclusive, traffic: storeTraffic},
	}
)

func TestRestartsAndRolloutsFailNoRequest(t *testing.T) {
	for kind, s := range services {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, s)
			old, fresh := ids("old"), ids("new")
			for _, id := range old {
				f.start(id)
			}
			f.untilReady(old...)
			tr := s.traffic(t, f.client)

			f.timed("a rolling restart", func() {
				for _, id := range old {
					f.awaitAnswers(tr)
					f.restart(id)
				}
				f.untilReady(old...)
			})
			f.timed("a rollout", func() {
				f.ringward(append([]string{"cordon", name}, old...)...)
				for i := range old {
					f.awaitAnswers(tr)
					f.replace(old[i], fresh[i])
				}
			})
			if !s.keepsData {
				f.timed("stopping all but one at once", func() { f.stop(fresh[1:]...) })
				fresh = fresh[:1]
			}
			f.awaitAnswers(tr)
			require.Equal(t, len(fresh), f.untilReady(fresh...).NumNodes())
			t.Log(tr.check())
		})
	}
}

func ids(prefix string) (list []string) {
	for i := range *fleetSize {
		list = append(list, fmt.Sprint(prefix, i+1))
	}
	return list
}

func (f *fleet) restart(id string) {
	if !f.onlyCopy {
		f.ringward("stoppable", name, id, "--wait")
	}
	f.stop(id)
	f.start(id)
	if f.onlyCopy {
		f.untilReady(id)
	}
}

func (f *fleet) replace(old, fresh string) {
	f.start(fresh)
	f.ringward("join", name, fresh+"="+f.addrs[fresh])
	if f.keepsData {
		f.ringward("leave", name, old)
	}
	f.stop(old)
}

// awaitAnswers makes sure that each step meets traffic.
func (f *fleet) awaitAnswers(tr traffic) {
	f.t.Helper()
	want := tr.answered() + 50
	require.Eventually(f.t, func() bool { return tr.answered() >= want }, ringtest.Patience, 5*time.Millisecond)
}

func (f *fleet) timed(what string, steps func()) {
	f.t.Helper()
	began := time.Now()
	steps()
	f.t.Logf("%s took %s", what, time.Since(began).Round(100*time.Millisecond))
}
