package load_test

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring/traffic"
)

// overheard is a proxy before a coordinator. It notes how many requests each
// node's own guard has counted, which the coordinator only infers from the ring.
type overheard struct {
	*httptest.Server
	mu    sync.Mutex
	rates map[string]float64
}

func overhear(t *testing.T, coordinator string) *overheard {
	target, err := url.Parse(coordinator)
	require.NoError(t, err)
	o, proxy := &overheard{rates: map[string]float64{}}, httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // nodes that close hang up
	o.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/load") {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return
			}
			var report traffic.LoadReport
			assert.NoError(t, json.Unmarshal(body, &report))
			o.note(report)
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(o.Close)
	return o
}

func (o *overheard) note(report traffic.LoadReport) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.rates[report.Reporter] = 0
	for _, p := range report.Partitions {
		o.rates[report.Reporter] += p.Rate
	}
}

// shares returns each node's part of all requests.
func (o *overheard) shares() map[string]float64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	total, shares := 0.0, map[string]float64{}
	for _, rate := range o.rates {
		total += rate
	}
	for id, rate := range o.rates {
		shares[id] = rate / total
	}
	return shares
}
