// Package demo runs the example store through joins, a drain and kills under
// traffic, and audits it. Nothing is staged: the nodes are processes, and all that
// it shows is read from the ring or counted. It leaves no process or file behind.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/server"
)

const (
	ringName = "demo"
	leaseTTL = 2 * time.Second
	// patience ends a step that is stuck.
	patience = time.Minute
)

// Config says how to run the demo.
type Config struct {
	Out io.Writer
	// Terminal allows colours, and a panel that is redrawn.
	Terminal bool
	// Stay keeps the store running after the audit, until the context ends.
	Stay bool
	// NodeCommand is a program, with its arguments, that calls Node.
	NodeCommand []string
	Version     string
}

type demo struct {
	Config
	dir, url string
	screen   *screen
	admin    *admin.Client
	ring     *client.Client
	store    *kv.Client
	traffic  *workload.Workload
	nodes    map[string]*process
}

// Run fails if an acknowledged write is lost or a read is stale.
func Run(ctx context.Context, config Config) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	d := &demo{Config: config, nodes: map[string]*process{}}
	if d.dir, err = os.MkdirTemp("", "ringward-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()

	settings := server.Config{Listen: "127.0.0.1:0"}
	settings.Store.DataDir, settings.API.Version = filepath.Join(d.dir, "coordinator"), d.Version
	coordinator, err := server.Start(ctx, settings)
	if err != nil {
		return err
	}
	defer coordinator.Close()
	d.url = coordinator.URL()
	if d.admin, err = admin.New(admin.Config{Endpoints: []string{d.url}}); err != nil {
		return err
	}
	defer d.admin.Close()
	if _, err := d.admin.PutRing(ctx, ringName, change.Settings{Replicas: 3, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(leaseTTL))}}); err != nil {
		return err
	}

	defer func() {
		for _, p := range d.nodes {
			p.kill()
		}
	}()
	d.screen = newScreen(d.Out, d.Terminal, cancel)
	defer d.screen.close()
	if d.ring, err = client.Dial(ctx, client.Config{Endpoints: []string{d.url}, Ring: ringName, Observe: d.screen.epoch}); err != nil {
		return err
	}
	defer d.ring.Close()
	if d.store, err = kv.NewClient(d.ring); err != nil {
		return err
	}
	defer d.store.Close()
	defer func() {
		if cancel(nil); d.traffic != nil {
			d.traffic.Stop()
		}
	}()

	d.screen.say(plain, "A key-value store with three copies of each key, and a process for each node.")
	d.screen.say(plain, "Percentages are the share of all keys that a node serves. Console: %s/", d.url)
	if err := d.play(ctx); err != nil {
		return err
	}
	if err := d.audit(ctx, patience); err != nil || !d.Stay {
		return err
	}
	return d.stay(ctx)
}

// startTraffic sends a tenth of the requests to a few hot keys, where a stale read
// would show. The rest are seldom overwritten, so that a loss stays to be found.
func (d *demo) startTraffic(ctx context.Context) {
	hot, cold := workload.Uniform(5), workload.Uniform(5000)
	d.traffic = workload.Start(ctx, d.store, workload.Config{Pause: 10 * time.Millisecond, Key: func(r *rand.Rand) string {
		if r.IntN(10) == 0 {
			return hot(r)
		}
		return cold(r)
	}})
	d.screen.follow(d.traffic)
}

func (d *demo) audit(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	d.screen.follow(nil)
	d.screen.heading("Audit: read back every key that was written")
	s, err := d.traffic.Audit(ctx)
	if err != nil && s.Lost+s.Stale == 0 {
		return err
	}
	d.screen.say(plain, "  %s writes acknowledged, to %s keys; %s reads; %s requests failed", count(s.Writes), count(s.Keys), count(s.Reads), count(s.Failed))
	verdict := green
	if err != nil {
		verdict = red
	}
	d.screen.say(verdict, "  %s writes lost, %s stale reads", count(s.Lost), count(s.Stale))
	return err
}

func count(n int) string { return humanize.Comma(int64(n)) }

func (d *demo) stay(ctx context.Context) error {
	d.startTraffic(ctx)
	d.screen.heading("Still running, with traffic. Ctrl-C audits again and cleans up.")
	d.screen.say(plain, "Console: %s/\nIn another terminal:\n", d.url)
	for _, line := range []string{
		"export RINGWARD_SERVER=" + d.url,
		"ringward status demo",
		"ringward top demo",
		fmt.Sprintf("curl -X PUT -d hello http://%s/kv/greeting", d.nodes["n4"].addr),
		fmt.Sprintf("curl http://%s/kv/greeting", d.nodes["n5"].addr),
		"ringward lookup demo greeting",
		"ringward leave demo n5",
		"ringward join demo n5=" + d.nodes["n5"].addr,
		fmt.Sprintf("kill -9 %d  # n6", d.nodes["n6"].Process.Pid),
	} {
		d.screen.say(plain, "  %s", line)
	}
	d.screen.say(plain, "")
	<-ctx.Done()
	if d.traffic.Stop(); d.traffic.Stats().Writes == 0 {
		return nil
	}
	return d.audit(context.WithoutCancel(ctx), 20*time.Second)
}
