package agent

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func (f *fleet) startWithRecords(t *testing.T) *testAgent {
	return f.start("a", withShortPings, func(c *Config) { c.Node.Dir = t.TempDir() })
}

func TestANodeStaysDownWhileACallKeepsFailing(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"ping", "get", "put"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, exclusive())
			a := f.startWithRecords(t)
			f.putAll(a, "before")
			failures := 0
			a.app.intercept(controlPath+name, func(w http.ResponseWriter, r *http.Request) (answered bool) {
				a.app.set(func() {
					answered = r.Header.Get(sessionHeader) == a.app.session
					failures++
				})
				if answered {
					http.Error(w, "the disk has failed", http.StatusInternalServerError)
				}
				return answered
			})
			f.send(http.MethodPut, a.URL+"/kv/k", "value", nil)
			f.expect(a, "the node is down")

			count := func() (n int) {
				a.app.set(func() { n = failures })
				return n
			}
			whenDown := count()
			f.until("further attempts", func() bool { return count() >= whenDown+4 })
			assert.Equal(t, 1, strings.Count(a.output.String(), "msg=serving"), "the node has come up again")
			probe := f.send(http.MethodGet, a.URL+readyPath, "", nil)
			assert.Equal(t, http.StatusServiceUnavailable, probe.status)
			assert.Contains(t, string(probe.body), "the disk has failed")

			a.app.set(func() { a.app.before = nil })
			f.awaitReady(a)
			f.requireAll(a, "before")
		})
	}
}

func TestStorageThatIsWipedUnderARunningApplicationIsNoticed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.startWithRecords(t)
	f.putAll(a, "value")
	a.app.set(func() { a.app.stored = nil })
	f.expect(a, "(?s)has lost its label.*counts as one with a new disk.*msg=serving")
	assert.Equal(t, http.StatusServiceUnavailable, f.send(http.MethodGet, a.URL+readyPath, "", nil).status)
	f.until("the ring to show it", func() bool { return f.unavailable() == 1 })
}
