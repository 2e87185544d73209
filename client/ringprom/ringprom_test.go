package ringprom_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/metrics"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/ringprom"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const name = "test"

// fleet is a ring whose nodes and client all report to one collector.
type fleet struct {
	t *testing.T
	*ringtest.Server
	ctx       context.Context
	registry  *prometheus.Registry
	collector *ringprom.Collector
	client    *client.Client
}

func newFleet(t *testing.T, settings change.Settings) *fleet {
	t.Parallel()
	server := ringtest.Start(t)
	settings.Partitions = 16
	ringtest.Create(t, server.Admin, name, settings)
	registry := prometheus.NewPedanticRegistry()
	config := client.Config{Endpoints: []string{server.URL}, Ring: name}

	collector := ringprom.New()
	registry.MustRegister(collector)
	config.Metrics = collector

	return &fleet{t: t, Server: server, ctx: ringtest.Context(t), registry: registry, collector: collector, client: ringtest.Dial(t, config)}
}

func (f *fleet) start(id, dir string, storage *records.Memory) *records.Node {
	config := node.Config{Endpoints: []string{f.URL}, Ring: name, ID: id, Dir: dir, Metrics: f.collector, Logger: slog.New(slog.DiscardHandler)}
	durable := struct{ *records.Memory }{storage} // it outlives the node, as a disk does
	n, err := records.Start(f.ctx, records.Config{Node: config, Storage: durable, Listen: "127.0.0.1:0"})
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = n.Close() })
	require.NoError(f.t, n.Ready(f.ctx))
	// A node is ready after the first wave of its join, and more may follow.
	changes, err := f.Admin.Changes(f.ctx, name, 10)
	require.NoError(f.t, err)
	for _, status := range changes {
		status, err := f.Admin.Await(f.ctx, name, status)
		require.NoError(f.t, err)
		require.NoError(f.t, f.client.WaitFor(f.ctx, status.Epoch))
	}
	require.NoError(f.t, f.client.WaitFor(f.ctx, n.Client().Ring().Epoch()))
	return n
}

func (f *fleet) join(id string) *records.Node { return f.start(id, f.t.TempDir(), new(records.Memory)) }

const absent = -1.0

// value scrapes one series. The fleet's own client has the empty id.
func (f *fleet) value(metric, id string) float64 {
	families, err := f.registry.Gather()
	assert.NoError(f.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "ringward_"+metric && m.GetLabel()[0].GetValue() == id {
				return m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return absent
}

func (f *fleet) untilAbove(metric, id string, floor float64) {
	f.t.Helper()
	require.Eventually(f.t, func() bool { return f.value(metric, id) > floor }, ringtest.Patience, 10*time.Millisecond, metric)
}

func TestTheFiguresFollowAMoveARefusalAndAnOutage(t *testing.T) {
	f := newFleet(t, change.Settings{Handoff: ring.Exclusive})
	a := f.join("a")
	for i := range 64 {
		require.NoError(t, a.Records.Put(f.ctx, strconv.Itoa(i), make([]byte, 1000)))
	}
	assert.InDelta(t, 1, f.value("member_owned_ratio", "a"), 1e-9)
	assert.Zero(t, f.value("member_copied_out_bytes_total", "a"))
	assert.Equal(t, absent, f.value("member_owned_ratio", ""))
	epoch := f.value("client_epoch", "")

	b := f.join("b")
	f.untilAbove("member_owned_ratio", "b", 0.49)
	assert.InDelta(t, 0.5, f.value("member_owned_ratio", "a"), 1e-9)
	assert.Greater(t, f.value("client_epoch", ""), epoch)
	assert.Greater(t, f.value("member_copied_in_bytes_total", "b"), 10_000.0)
	assert.Equal(t, f.value("member_copied_in_bytes_total", "b"), f.value("member_copied_out_bytes_total", "a"))

	refusedBefore := f.value("member_refusals_total", "a")
	attempts := 0
	require.NoError(t, call.Owner(f.ctx, f.client, "k", guard.Read, func(ctx context.Context, ticket guard.Ticket) error {
		attempts++
		switch attempts {
		case 1:
			ticket.Node = "another"
			_, err := a.Admit(ctx, ticket)
			return err
		case 2:
			return guard.ErrUnknown
		}
		return nil
	}))
	assert.Equal(t, refusedBefore+1, f.value("member_refusals_total", "a"))
	assert.EqualValues(t, 1, f.value("client_refusals_total", ""))
	assert.EqualValues(t, 1, f.value("client_unknown_outcomes_total", ""))
	assert.EqualValues(t, 2, f.value("client_retries_total", ""))

	require.NoError(t, b.Close())
	assert.Equal(t, absent, f.value("client_epoch", "b"))
	assert.Zero(t, f.value("client_out_of_contact_seconds", ""))
	f.Stop()
	f.untilAbove("client_out_of_contact_seconds", "", 0)
	f.untilAbove("client_out_of_contact_seconds", "a", 0)
	f.Restart()
}

func TestTheFiguresFollowRepairs(t *testing.T) {
	f := newFleet(t, change.Settings{Replicas: 3})
	a := f.join("a")
	f.join("b")
	dir, storage := t.TempDir(), new(records.Memory)
	require.NoError(t, f.start("c", dir, storage).Close())
	require.NoError(t, a.Records.Put(f.ctx, "missed", make([]byte, 5000)))
	f.start("c", dir, storage)
	f.untilAbove("member_repairs_total", "c", 0)
	f.untilAbove("member_copied_in_bytes_total", "c", 5000)

	// a has the value, b refuses once and then has nothing, and c fails for good.
	refusals := make(chan error, 1)
	refusals <- &guard.Refusal{}
	quorum, err := call.NewQuorum(f.client, call.Replica[int]{
		Get: func(_ context.Context, ticket guard.Ticket) (int, guard.Stamp, error) {
			switch {
			case ticket.Node == "a":
				return 1, guard.NewStamp(1, 1, 1), nil
			case ticket.Node == "c":
				return 0, guard.Stamp{}, errors.New("broken")
			case len(refusals) > 0:
				return 0, guard.Stamp{}, <-refusals
			}
			return 0, guard.Stamp{}, nil
		},
		Put: func(context.Context, guard.Ticket, int, guard.Stamp) error { return nil },
	})
	require.NoError(t, err)
	defer quorum.Close()
	_, _, err = quorum.Read(f.ctx, "k")
	require.NoError(t, err)
	assert.EqualValues(t, 1, f.value("client_read_repairs_total", ""))
	assert.EqualValues(t, 1, f.value("client_refusals_total", ""))
	assert.EqualValues(t, 1, f.value("client_retries_total", ""))
}

// AllocsPerRun counts the whole process, so this test does not run beside others. It
// rounds down, which hides what the node allocates in the background.
func TestCountingAllocatesNothing(t *testing.T) {
	server := ringtest.Start(t)
	ringtest.Create(t, server.Admin, name, change.Settings{Replicas: 1, Partitions: 16})
	f := &fleet{t: t, Server: server, ctx: ringtest.Context(t), collector: ringprom.New()}
	f.client = ringtest.Dial(t, client.Config{Endpoints: []string{server.URL}, Ring: name, Metrics: f.collector})
	a := f.join("a")
	owner, _ := f.client.Owner("k")
	ticket := guard.NewTicket(f.client.Ring(), owner, "k", guard.Read)
	var failure error
	assert.Zero(t, testing.AllocsPerRun(100_000, func() {
		request, err := a.Admit(f.ctx, ticket)
		failure = errors.Join(failure, err, request.Done())
		a.Client().Count(metrics.RefusalsSent, 1)
	}))
	assert.NoError(t, failure)
}
