package console_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/ringtest"
)

func ringOf(t *testing.T, s *ringtest.Server) *ring.Ring {
	return ringtest.Dial(t, client.Config{Endpoints: []string{s.URL}, Ring: "cache"}).Ring()
}

// reportHot reports these keys as all the load of ring "cache", and goes on doing so, since reports fade.
func reportHot(t *testing.T, s *ringtest.Server, keys ...traffic.KeyRate) {
	reportHotOn(t, s, "cache", keys...)
}

func reportHotOn(t *testing.T, s *ringtest.Server, name string, keys ...traffic.KeyRate) {
	report := traffic.LoadReport{Reporter: "test", Keys: keys}
	for _, key := range keys {
		report.Partitions = append(report.Partitions, traffic.PartitionRate{Partition: ring.Partition(uint64(*key.Hash), ring.Defaults().Partitions), Rate: key.Rate})
	}
	_, err := s.Admin.ReportLoad(ringtest.Context(t), name, report)
	require.NoError(t, err)
	var reporting sync.WaitGroup
	t.Cleanup(reporting.Wait)
	reporting.Go(func() {
		tick := time.Tick(time.Second)
		for t.Context().Err() == nil {
			select {
			case <-tick:
				_, _ = s.Admin.ReportLoad(t.Context(), name, report)
			case <-t.Context().Done():
			}
		}
	})
}

func TestLoadAndHotKeys(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "a", "b", "c", "d")
	p := open(t, s.URL, "")
	p.see("#load", "No node or client is reporting")

	r := ringOf(t, s)
	named := func(key string, rate float64) traffic.KeyRate {
		return traffic.KeyRate{Key: key, Hash: new(ring.Token(r.Hash(key))), Rate: rate}
	}
	unnamed := traffic.KeyRate{Hash: new(ring.Token(12345678901234567890)), Rate: 100}
	reportHot(t, s, named("celebrity", 800), named("home", 100), unnamed)
	owner, _ := r.Owner("celebrity")
	p.see("#load", "celebrity is too hot. Such a key alone exceeds a node's fair share", "celebrity too hot "+owner.ID, "80%", "hash 12345678…")
	assert.Regexp(t, "^"+owner.ID+" ", p.text(`[aria-label="Load by node"] tbody`), "the busiest comes first")
	p.seeOne("#load .badge")
	p.see("#verdict", "1 key too hot")

	p.click(`#load a[href*="hash="]`)
	p.see("#route", "Hash 12345678901234567890")
	p.screenshot("load")

	// A report has room for the start of a long key, and that start is another key.
	long := named(strings.Repeat("k", 300), 900)
	long.Key = long.Key[:traffic.MaxKeyBytes]
	ringtest.Create(t, s.Admin, "long", ringtest.Timed(0), "a", "b")
	reportHotOn(t, s, "long", long)
	p.goTo("ring=long")
	p.see("#load", "kkk…")
	eval[int](p, `document.querySelector('[aria-label="Hot keys"] a').click() ?? 0`)
	p.see("#route", fmt.Sprint("Hash ", uint64(*long.Hash)))
}
