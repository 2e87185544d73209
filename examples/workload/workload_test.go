package workload_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/examples/workload"
)

// memory is a store whose every hundredth write has a flaw.
type memory struct {
	mu     sync.Mutex
	values map[string][]byte
	writes int
	// flaw says whether that write takes effect, and what it answers.
	flaw func(deletes bool) (applied bool, err error)
}

func (m *memory) Get(_ context.Context, key string) ([]byte, bool, error) {
	defer runtime.Gosched() // here and in Put, so that requests overlap
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[key], m.values[key] != nil, nil
}

func (m *memory) Put(_ context.Context, key string, value []byte) (err error) {
	runtime.Gosched()
	defer runtime.Gosched()
	m.mu.Lock()
	defer m.mu.Unlock()
	applied := true
	m.writes++
	if m.writes%100 == 0 && m.flaw != nil {
		applied, err = m.flaw(value == nil)
	}
	if applied {
		m.values[key] = value
	}
	return err
}

func (m *memory) Delete(ctx context.Context, key string) error { return m.Put(ctx, key, nil) }

// run drives the store until its counts meet a condition.
func run(t *testing.T, m *memory, keys int, until func(workload.Stats) bool) *workload.Workload {
	m.values = map[string][]byte{}
	w := workload.Start(t.Context(), m, workload.Config{Key: workload.Uniform(keys)})
	defer w.Stop()
	require.Eventually(t, func() bool { return until(w.Stats()) }, time.Minute, time.Millisecond)
	return w
}

func enough(s workload.Stats) bool { return s.Writes > 5000 }

func TestASoundStorePassesThoughWritesRaceAndFail(t *testing.T) {
	m := &memory{flaw: func(bool) (bool, error) { return rand.N(2) == 0, errors.New("no answer") }}
	stats, err := run(t, m, 2, enough).Audit(t.Context())
	require.NoError(t, err)
	require.Equal(t, m.writes/100, stats.Failed)
	require.Equal(t, m.writes-stats.Failed, stats.Writes)
	require.Equal(t, "no answer", stats.Failure)
	require.Equal(t, 2, stats.Keys)
}

func TestADroppedPutOrDeleteIsAStaleRead(t *testing.T) {
	for _, dropsDeletes := range []bool{false, true} {
		m := &memory{flaw: func(deletes bool) (bool, error) { return deletes != dropsDeletes, nil }}
		_, err := run(t, m, 20, func(s workload.Stats) bool { return s.Stale > 0 }).Audit(t.Context())
		require.ErrorContains(t, err, "was acknowledged")
	}
}

func TestTheAuditCountsEachKeyThatIsGoneOrWrong(t *testing.T) {
	m := &memory{}
	w := run(t, m, 100_000, enough)
	var held []string
	for key, value := range m.values {
		if value != nil {
			held = append(held, key)
		}
	}
	m.values[held[0]] = nil
	m.values[held[1]] = m.values[held[3]] // the value of another key
	m.values[held[2]] = []byte("other")
	stats, err := w.Audit(t.Context())
	require.ErrorContains(t, err, "3 keys lost")
	require.Zero(t, stats.Stale)
}

func TestAnAuditOfNothingFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := workload.Start(ctx, &memory{}, workload.Config{}).Audit(t.Context())
	require.ErrorContains(t, err, "no write was acknowledged")
}
