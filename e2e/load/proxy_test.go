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

// reportProxy stands before a coordinator, and notes the load that each node
// reports. That is what the node really served. The coordinator's own figure for
// a node is worked out from the ring, so a test can compare the two.
type reportProxy struct {
	*httptest.Server
	mu    sync.Mutex
	rates map[string]float64 // by reporter
}

func startReportProxy(t *testing.T, coordinator string) *reportProxy {
	target, err := url.Parse(coordinator)
	require.NoError(t, err)
	p := &reportProxy{rates: map[string]float64{}}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0) // a node that closes hangs up, which is no fault
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/load") {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return
			}
			var report traffic.LoadReport
			assert.NoError(t, json.Unmarshal(body, &report))
			p.note(report)
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *reportProxy) note(report traffic.LoadReport) {
	total := 0.0
	for _, partition := range report.Partitions {
		total += partition.Rate
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rates[report.Reporter] = total
}

// shares returns each node's part of all requests.
func (p *reportProxy) shares() map[string]float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := 0.0
	for _, rate := range p.rates {
		total += rate
	}
	shares := map[string]float64{}
	for id, rate := range p.rates {
		shares[id] = rate / total
	}
	return shares
}
