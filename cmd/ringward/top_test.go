package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/ringtest"
)

func TestTop(t *testing.T) {
	s := ringtest.Start(t)
	settings := ringtest.Timed(0)
	settings.Partitions = 2
	ringtest.Create(t, s.Admin, "cache", settings, "a", "b")
	top := func(wantStatus int, flags ...string) string {
		status, printed := runLine(t, append([]string{"top", "cache", "--server", s.URL}, flags...)...)
		require.Equal(t, wantStatus, status, printed)
		return printed
	}
	assert.Contains(t, top(exitDone), "No load is reported")
	assert.Contains(t, top(exitUsage, "--keys", "-1"), "--keys must be")

	_, err := s.Admin.ReportLoad(t.Context(), "cache", traffic.LoadReport{
		Reporter:   "app",
		Partitions: []traffic.PartitionRate{{Partition: 0, Rate: 100}, {Partition: 1, Rate: 900}},
		Keys:       []traffic.KeyRate{{Key: "star\x1b[2J", Hash: new(ring.Token(1 << 63)), Rate: 800}, {Hash: new(ring.Token(7)), Rate: 2.5}},
	})
	require.NoError(t, err)
	assert.Equal(t, `Ring cache: 1000 a second from 1 reporter, imbalance 1.00
Balancing: load moves nothing, since balance_by is space

NODE  RATE  OF ALL  OF FAIR SHARE
b     900   90.0%   180.0%
a     100   10.0%   20.0%

HASH                 RATE  PARTITION  OWNER  KEY
9223372036854775808  800   1          b      star\x1b[2J...
7                    2.5   0          a      -

Key star\x1b[2J... is too hot.
Such a key alone exceeds a node's fair share, so moving it would not help. Spread reads over replicas, coalesce or cache them, or split the key.
`, top(exitDone))
	assert.Contains(t, top(exitDone, "--json"), `"too_hot": true`)
}
