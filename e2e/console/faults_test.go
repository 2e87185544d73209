package console_test

import (
	"encoding/json"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func TestTheBannerSaysThatWritesFail(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, "n1") // of three replicas
	p := open(t, f.URL, "")
	p.see("#served.bad", "No key is served.", "A write needs 2.")
}

// A store fills up without making an epoch, so the page has to ask. A proxy gives
// the answer of a full store.
func TestTheBannerSaysThatTheStoreIsFull(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	target, err := url.Parse(f.URL)
	require.NoError(t, err)
	forward := &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ErrorLog: stdlog.New(io.Discard, "", 0),
	}
	var full atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" && full.Load() {
			_ = json.NewEncoder(w).Encode(wire.Health{Status: "ok", StoreFull: "the store is full"})
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)

	p := open(t, proxy.URL, "")
	p.see("#headline", "Stable")
	full.Store(true)
	p.see("#verdict", "needs attention", "The store is full.")
	full.Store(false)
	p.see("#headline", "Stable")
}

func TestTheBannerNamesANodeThatIsAheadOfARestoredRing(t *testing.T) {
	needBrowser(t)
	f := startFleet(t, ringtest.IDs(3)...)
	f.restore(f.backUp())

	p := open(t, f.URL, "")
	p.see("#verdict", "until every node is back")
	_, err := f.Admin.Grant(ringtest.Context(t), "store", "n1", lease.Claim{Storage: "disk of n1", DiskEpoch: 7}, 0)
	require.NoError(t, err)
	p.see("#verdict", "ranges moved after it, as node n1 has seen", "--ring-file")
	r, err := f.Admin.Ring(ringtest.Context(t), "store")
	require.NoError(t, err)
	assert.Contains(t, strings.ToLower(p.text("#verdict")), r.Hold, "what ringward status says")
	p.seeNo("#summary", "until every node is back")
	p.see("#served", "Node n1 has seen ranges move")
	p.see("#nodes [data-key=n1] .state", "ahead")
	p.seeNo("#nodes [data-key=n1]", "down")
}
