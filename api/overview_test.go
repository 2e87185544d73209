package api_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ringtest"
)

func TestOverviewSumsUpATransition(t *testing.T) {
	c := serve(t)
	ringtest.Create(t, c.Admin, "r", ringtest.Timed(time.Hour), "a", "b")
	c.must(200, "PUT r/nodes/b?wait=30s", `{"up":false}`)
	c.must(202, "POST r/changes", `{"leave":["a"],"join":[{"id":"c","addr":"c:1"}]}`)
	require.Eventually(t, func() bool { return c.ring().Moving > 0 }, ringtest.Patience, 10*time.Millisecond)

	o := fetch[wire.Overview](c, 200, "GET r/overview?node=c", "")
	assert.Equal(t, []wire.Flow{{From: "a", To: "c", Share: 0.5}}, o.Flows)
	for i, want := range []float64{0, 0.5, 0.5} {
		assert.InDelta(t, want, o.Outlooks[i].Target, 1e-9)
		assert.InDelta(t, want, o.Outlooks[i].After, 1e-9)
	}
	var moving float64
	for _, sector := range o.Sectors {
		moving += sector.Moving / float64(len(o.Sectors))
		assert.InDelta(t, sector.Moving, sector.Chosen, 1e-9, "all that moves goes to c")
		assert.InDelta(t, 1-sector.Moving, sector.Down, 1e-9, "and the rest is on b")
		if sector.Moving == 0 {
			assert.Equal(t, []int{1}, sector.Owners)
		}
	}
	assert.InDelta(t, 0.5, moving, 1e-9)

	first := fetch[wire.Overview](c, 200, "GET r/overview?epoch=1", "")
	assert.Empty(t, first.Outlooks)
	assert.Equal(t, wire.Sector{Owners: []int{}}, first.Sectors[0])
}

func TestConsoleFiles(t *testing.T) {
	c := serve(t)
	for path, want := range map[string]string{"/": "text/html", "/console/main.js": "text/javascript", "/console/base.css": "text/css"} {
		status, contentType, _ := c.raw("GET "+path, "")
		assert.Equal(t, http.StatusOK, status, path)
		assert.Contains(t, contentType, want)
	}
	c.refuses(404, "GET /console/missing.js", "")
	c.refuses(404, "GET /console/..%2Fconsole.go", "")
}
