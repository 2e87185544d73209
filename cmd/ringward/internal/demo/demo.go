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
	// stepTimeout ends a step that is stuck.
	stepTimeout = time.Minute
	// lastAuditTimeout bounds how long the demo goes on after Ctrl-C.
	lastAuditTimeout = 20 * time.Second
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
	dir     string
	url     string // of the coordinator
	screen  *screen
	admin   *admin.Client
	ring    *client.Client
	store   *kv.Client
	traffic *workload.Workload
	nodes   map[string]*process // by id
}

// Run runs the demo. It fails if an acknowledged write is lost or a read is stale.
func Run(ctx context.Context, config Config) error {
	dir, err := os.MkdirTemp("", "ringward-demo-")
	if err != nil {
		return err
	}
	d := &demo{Config: config, dir: dir, nodes: map[string]*process{}}
	err = d.run(ctx)
	return errors.Join(err, os.RemoveAll(dir))
}

// run starts the parts of the demo, plays it, and stops them in reverse order.
func (d *demo) run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	serverConfig := server.Config{Listen: "127.0.0.1:0"}
	serverConfig.Store.DataDir = filepath.Join(d.dir, "coordinator")
	serverConfig.API.Version = d.Version
	coordinator, err := server.Start(ctx, serverConfig)
	if err != nil {
		return err
	}
	defer coordinator.Close()
	d.url = coordinator.URL()

	d.admin, err = admin.New(admin.Config{Endpoints: []string{d.url}})
	if err != nil {
		return err
	}
	defer d.admin.Close()
	settings := change.Settings{Replicas: 3, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(leaseTTL))}}
	if _, err := d.admin.PutRing(ctx, ringName, settings); err != nil {
		return err
	}
	defer d.killNodes()

	d.screen = newScreen(d.Config, cancel)
	defer d.screen.close()

	d.ring, err = client.Dial(ctx, client.Config{Endpoints: []string{d.url}, Ring: ringName, Observe: d.screen.showEpoch})
	if err != nil {
		return err
	}
	defer d.ring.Close()

	d.store, err = kv.NewClient(d.ring)
	if err != nil {
		return err
	}
	defer d.store.Close()
	defer func() {
		cancel(nil) // first, or Stop would wait for requests that are stuck
		if d.traffic != nil {
			d.traffic.Stop()
		}
	}()
	return d.play(ctx)
}

func (d *demo) play(ctx context.Context) error {
	d.screen.say(plain, "A key-value store with three copies of each key, and a process for each node.")
	d.screen.say(plain, "Percentages are the share of all keys that a node serves. Console: %s/", d.url)
	if err := d.runSteps(ctx); err != nil {
		return err
	}
	if err := d.audit(ctx, stepTimeout); err != nil {
		return err
	}
	if d.Stay {
		return d.stay(ctx)
	}
	return nil
}

// startTraffic sends a tenth of the requests to a few hot keys, where a stale read
// would show. The rest are seldom overwritten, so that a loss stays to be found.
func (d *demo) startTraffic(ctx context.Context) {
	hot := workload.Uniform(5)
	cold := workload.Uniform(5000)
	chooseKey := func(random *rand.Rand) string {
		if random.IntN(10) == 0 {
			return hot(random)
		}
		return cold(random)
	}
	d.traffic = workload.Start(ctx, d.store, workload.Config{Pause: 10 * time.Millisecond, Key: chooseKey})
	d.screen.showPanel(d.traffic)
}

func (d *demo) audit(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	d.screen.hidePanel()
	d.screen.heading("Audit: read back every key that was written")
	stats, err := d.traffic.Audit(ctx)
	if err != nil && stats.Lost == 0 && stats.Stale == 0 {
		return err // the audit did not finish, so its counts prove nothing
	}
	d.screen.say(plain, "  %s writes acknowledged, to %s keys; %s reads; %s requests failed",
		count(stats.Writes), count(stats.Keys), count(stats.Reads), count(stats.Failed))
	colour := green
	if err != nil {
		colour = red
	}
	d.screen.say(colour, "  %s writes lost, %s stale reads", count(stats.Lost), count(stats.Stale))
	return err
}

func count(n int) string { return humanize.Comma(int64(n)) }

// stay keeps the store under traffic until ctx ends, and then audits it again.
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
	d.traffic.Stop()
	if d.traffic.Stats().Writes == 0 {
		return nil
	}
	return d.audit(context.WithoutCancel(ctx), lastAuditTimeout)
}
