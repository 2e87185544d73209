package console_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// One site is taken from well to worst, since it is costly to start.
func TestThePageFollowsTheHarmAsNodesAndCoordinatorsFail(t *testing.T) {
	needBrowser(t)
	s := startSite(t)
	ringtest.Create(t, s.admin, "kv", change.Settings{Replicas: 3, Partitions: 64, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(3 * time.Second))}})
	nodes := map[string]*processtest.Process{}
	for _, id := range ringtest.IDs(5) {
		nodes[id] = s.startNode(id)
	}
	p := open(t, s.url, "")
	p.excuse("401", "502", "503", "net::ERR_")
	p.fill("#token", s.token+kb.Enter)
	p.see("#verdict", "All 5 nodes are up")
	p.see("#served.good", "Every key is served.")

	p.click("#repair button")
	p.click("#confirm-run")
	p.see("#repair", "done 100% compared", "by omar")

	// An open question follows a node that stalls, and that goes on again.
	p.click(`[data-action=maintain][data-node=n1]`)
	p.see("#stoppable", "Yes: it can stop now.")
	nodes["n2"].Signal(syscall.SIGSTOP)
	p.see("#served.warn", "Every key is served, but", "Node n2 ")
	p.see("#stoppable", "No: it cannot stop now.", "Node n1 is needed")
	nodes["n2"].Signal(syscall.SIGCONT)
	p.see("#stoppable", "Yes: it can stop now.")
	p.press(kb.Escape)

	for _, id := range []string{"n3", "n4", "n5"} {
		nodes[id].Kill()
	}
	p.see("#served.bad", "Nodes n3, n4, n5 are down.", "Start them again.", "ringward leave kv ID... --force --dry-run")
	p.see("#census", "2 of 5 nodes up")
	ringtest.Eventually(t, "the page to begin with the words of ringward status", func() bool {
		r, err := s.admin.Ring(ringtest.Context(t), "kv")
		require.NoError(t, err)
		return r.Unavailable > 0.5 && r.Availability == p.text("#served-title")
	})
	assert.Regexp(t, `^(\d+\.\d% of the keys are not|No key is) served`, p.text("main"))
	p.screenshot("three-of-five-dead")

	// nginx goes on giving every third request to a coordinator that hangs.
	lost := s.Members[2]
	lost.Signal(syscall.SIGSTOP)
	p.see("#verdict", "Coordinators: ", lost.Peer)
	p.see("#served.bad", "are down.")

	lost.Kill()
	s.Members[1].Kill()
	p.see("#outage", "no quorum")
	p.see("#served", "It is not known whether keys are served.", "Last heard")
	p.screenshot("no-quorum")
	p.click(`#pages a[href="#page=coordinators"]`)
	p.see("#coordinators .banner.bad", "The coordinators have no quorum.")
	p.see("#coordinators li", lost.Peer+" down", s.Members[0].Peer+" up")
	p.screenshot("coordinators")
}

func TestAPageThatIsOutOfContactDoesNotLookWell(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0), "a", "b")
	p := open(t, s.URL, "")
	p.excuse("net::ERR_", "503")
	p.click("[data-action=maintain]")
	p.see("#stoppable", "No: it cannot stop now.")
	p.see("#served.good", "Every key is served.")

	s.Stop()
	p.see("#served-title", "It is not known whether keys are served.")
	p.see("#headline", "Last heard: Stable")
	p.see("#stoppable", "It is not known whether it can stop.")
	assert.Zero(t, p.count("#served.good, #maintain-steps button"))
	assert.Equal(t, "Out of contact · cache · Ringward", eval[string](p, "document.title"))
	p.press(kb.Escape)

	p.click(`#pages a[href="#page=rings"]`)
	p.see("#ring-list h2", "It is not known")
	p.click(`#pages a[href="#page=coordinators"]`)
	p.see("#coordinators h2", "It is not known")
	s.Restart()
	p.see("#coordinators .good", "The coordinators are well.")
}

// The coordinator serves TLS itself here, so the page speaks HTTP/2.
func TestAllRingsAreListedWorstFirst(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	f.stop("n2")
	ringtest.Create(t, f.Admin, "a-cache", ringtest.Timed(0), "a")
	ringtest.Create(t, f.Admin, "paused", ringtest.Timed(0), "a")
	ringtest.Run(t, f.Admin, "paused", change.Pausing(true))
	ringtest.Create(t, f.Admin, "worst", ringtest.Timed(0), "a", "b")
	evicting := &change.Tuning{EvictAfter: new(ring.Duration(time.Second))}
	ringtest.Run(t, f.Admin, "worst", change.Batch{Cordoning: change.Cordoning{Cordon: []string{"b"}}, Settings: evicting})
	ringtest.Run(t, f.Admin, "worst", markDown("b"))
	f.Config.CertFile, f.Config.KeyFile = writeCertificate(t)
	f.Restart()

	p := open(t, "https://"+f.Config.Listen, "")
	p.see("#served.bad", "50.0% of the keys are not served.") // with no ring named, the worst is shown
	p.see("#served", "Not removed: b.", "cordoned")
	p.see("#pages", "All rings 1 degraded")
	p.click(`#pages a[href="#page=rings"]`)
	p.see("#ring-list .banner.bad", "1 of 4 rings")
	p.see("#ring-list h3", "worst unavailable store degraded paused served paused a-cache served")
	p.see("#ring-list", "50.0% of the keys are not served. Node b is down.")
	assert.Equal(t, "Choose a ring", eval[string](p, `document.querySelector("#rings").value`))
	p.allNamed()
	p.click("[data-key=a-cache] a")
	p.see("#served.good", "Every key is served.")
	p.see("#pages", "All rings 1 failing")
}

// markDown is for a timed ring.
func markDown(ids ...string) (batch change.Batch) {
	for _, id := range ids {
		batch.Update = append(batch.Update, change.Member{ID: id, Fields: change.Fields{Up: new(false)}})
	}
	return batch
}
