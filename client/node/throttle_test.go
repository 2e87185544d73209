package node

import (
	"context"
	"io"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

// copies move bytes as fast as a bandwidth lets them, on synctest's clock.
type copies struct {
	moved atomic.Int64
	// longestGap is the longest that any of them has moved nothing.
	mu         sync.Mutex
	longestGap time.Duration
}

func startCopies(t *testing.T, b *bandwidth, count int) *copies {
	c := &copies{}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for range count {
		running.Go(func() {
			line := turn{bandwidth: b, longestWait: time.Second}
			for t.Context().Err() == nil {
				began := time.Now()
				n, _ := line.wait(t.Context(), chunkSize)
				line.moved(n)
				c.moved.Add(int64(n))
				c.mu.Lock()
				c.longestGap = max(c.longestGap, time.Since(began))
				c.mu.Unlock()
			}
		})
	}
	return c
}

func (c *copies) rateOver(d time.Duration) float64 {
	before := c.moved.Load()
	<-time.After(d)
	return float64(c.moved.Load()-before) / d.Seconds()
}

func TestCopiesShareTheRateAndFollowANewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b bandwidth
		b.set(ring.MinCopyRate)
		c := startCopies(t, &b, 4)
		assert.InEpsilon(t, 1000, c.rateOver(10*time.Second), 0.02)
		for _, limit := range []ring.Rate{50e6, 1e6} {
			b.set(limit)
			assert.InEpsilon(t, float64(limit), c.rateOver(5*time.Second), 0.02)
		}
	})
}

func TestNoCopyFallsSilentHoweverManyShareALowRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b bandwidth
		b.set(ring.MinCopyRate)
		c := startCopies(t, &b, 200) // a turn comes round every ten seconds
		assert.InEpsilon(t, 1000, c.rateOver(100*time.Second), 0.1)
		c.mu.Lock()
		defer c.mu.Unlock()
		assert.LessOrEqual(t, c.longestGap, time.Second)
	})
}

// noKeepAlive keeps a goroutine from waiting for a mutex, at which the clock of synctest would stop.
const noKeepAlive = time.Hour

func TestBothEndsOfAStreamAreThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b bandwidth
		b.set(10_000)
		data := make([]byte, 100_000)
		w := httptest.NewRecorder()
		began := time.Now()
		require.NoError(t, sendStream(t.Context(), w, turn{bandwidth: &b, longestWait: time.Second}, noKeepAlive, func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		}))
		assert.InDelta(t, 10, time.Since(began).Seconds(), 0.1)

		stream := reader(w.Body.Bytes())
		stream.turn = turn{bandwidth: &b, longestWait: time.Second}
		got, err := io.ReadAll(stream)
		require.NoError(t, err)
		assert.Equal(t, data, got)
		assert.InDelta(t, 20, time.Since(began).Seconds(), 0.1)
	})
}

func TestAThrottledCopyEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b bandwidth
		b.set(ring.MinCopyRate)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		err := sendStream(ctx, httptest.NewRecorder(), turn{bandwidth: &b, longestWait: time.Second}, noKeepAlive, func(w io.Writer) error {
			_, err := w.Write(make([]byte, 1e6))
			return err
		})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Less(t, time.Since(began), 2*time.Second)
	})
}
