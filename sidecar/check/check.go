// Package check marks the members of a timed ring up or down, by what it finds at
// their addresses. It only asks. The coordinator sees all checkers, so it is what keeps
// them from taking most of a ring down, or bringing up a member that an operator marked.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// The defaults of Config.
const (
	DefaultInterval = time.Second
	DefaultTimeout  = 2 * time.Second
	DefaultFall     = 3
	DefaultRise     = 3
)

const (
	// maxAtOnce bounds the connections that a round holds open.
	maxAtOnce = 512
	// askTimeout keeps a coordinator that hangs from stopping the checks.
	askTimeout = 10 * time.Second
)

// Config has a usable zero value, which checks by TCP.
type Config struct {
	// Path, if set, is fetched by HTTP. Any 2xx status passes.
	Path string
	// ConnectOnly makes a TCP check pass once it has connected, which a hung server does too.
	ConnectOnly bool
	Interval    time.Duration
	// Timeout is for the whole of one check.
	Timeout time.Duration
	// Fall is how many checks in a row must fail to mark a member down. Rise is how
	// many must pass to mark it up, unless it keeps going down.
	Fall, Rise int
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	c.Interval = cmp.Or(c.Interval, DefaultInterval)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.Fall = cmp.Or(c.Fall, DefaultFall)
	c.Rise = cmp.Or(c.Rise, DefaultRise)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// Checker checks one ring.
type Checker struct {
	config Config
	client *client.Client
	admin  *admin.Client
	judge  judge
	// doubting says that most members failed the last round.
	doubting bool
	// answers has what came of the last request about each member.
	answers map[string]answer
}

// answer is kept so that the same request is not made, or logged, every round.
type answer struct {
	up      bool
	epoch   uint64
	change  uint64
	refusal string
	// final says that asking again is no use until the ring has another epoch.
	final bool
}

// New refuses a ring that is not timed. Both clients must stay open until Run has returned.
func New(follower *client.Client, a *admin.Client, config Config) (*Checker, error) {
	config = config.withDefaults()
	if r := follower.Ring(); r.Settings().Leased() {
		return nil, fmt.Errorf("ring %s is %s, so its nodes' leases say who is up: only a timed ring needs checks", r.Name(), r.Settings().Handoff)
	}
	if config.Path != "" {
		if err := ValidatePath(config.Path); err != nil {
			return nil, err
		}
	}
	return &Checker{config: config, client: follower, admin: a, judge: judge{fall: config.Fall, rise: config.Rise}}, nil
}

// Run checks until ctx ends, and rides out coordinator outages. It fails if it could
// never mark a member again: its credential is refused, or the ring is gone.
func (c *Checker) Run(ctx context.Context) error {
	err := c.tryCredential(ctx)
	ticks := time.Tick(c.config.Interval)
	for err == nil {
		err = c.round(ctx)
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
	if ctx.Err() != nil { // the round was cut short, and the next tick was due as well
		return nil //nolint:nilerr // stopping is no failure
	}
	return err
}

// tryCredential plans a change that does nothing, so that a credential without the
// right to mark members shows at the start, and not when the first of them dies.
func (c *Checker) tryCredential(ctx context.Context) error {
	r := c.client.Ring()
	var batch change.Batch
	for _, n := range r.Nodes() {
		batch.Update = append(batch.Update, change.Member{ID: n.ID})
	}
	if batch.Empty() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_, err := c.admin.Plan(ctx, r.Name(), batch)
	if status := admin.StatusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return err
	}
	return nil
}

// round checks every member once, and asks for the marks that are due.
func (c *Checker) round(ctx context.Context) error {
	if err := c.client.Status().Err; errors.Is(err, client.ErrMismatch) {
		return err
	}
	results := c.probeAll(ctx, c.client.Ring().Nodes())
	if err := ctx.Err(); err != nil {
		return err
	}
	r := c.client.Ring() // the checks took a while
	verdict := c.judge.weigh(r.Nodes(), results, time.Now())
	c.logDoubt(verdict, r.NumNodes())

	answers := map[string]answer{}
	defer func() { c.answers = answers }()
	for _, m := range verdict.marks {
		last := c.answers[m.id]
		if last.final && last.epoch == r.Epoch() && last.up == m.up {
			answers[m.id] = last
			continue
		}
		next, err := c.ask(ctx, r, m)
		if err != nil {
			return err
		}
		c.logAnswer(m, last, next)
		answers[m.id] = next
		if next.refusal != "" && !next.final {
			break // no coordinator answers
		}
	}
	return nil
}

func (c *Checker) probeAll(ctx context.Context, nodes []ring.Node) map[target]error {
	failures := make([]error, len(nodes))
	var probes errgroup.Group
	probes.SetLimit(maxAtOnce)
	for i, n := range nodes {
		probes.Go(func() error {
			failures[i] = c.config.probe(ctx, n.Addr)
			return nil
		})
	}
	_ = probes.Wait() // none returns an error
	results := make(map[target]error, len(nodes))
	for i, n := range nodes {
		results[targetOf(n)] = failures[i]
	}
	return results
}

// ask submits one mark. Each has a change of its own, so that a refusal holds up no other.
func (c *Checker) ask(ctx context.Context, r *ring.Ring, m mark) (answer, error) {
	limited, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	status, err := c.admin.Submit(limited, r.Name(), change.Batch{
		Update: []change.Member{{ID: m.id, Fields: change.Fields{Up: &m.up}}},
		Check:  true,
		Reason: asReason("health check: " + m.why),
	}, 0)
	result := answer{up: m.up, epoch: r.Epoch(), change: status.ID}
	if err == nil {
		return result, nil
	}
	refusedWith := admin.StatusOf(err)
	if refusedWith == http.StatusUnauthorized || ctx.Err() != nil {
		return result, err
	}
	result.refusal = err.Error()
	result.final = refusedWith/100 == 4 && refusedWith != http.StatusTooManyRequests
	return result, nil
}

// asReason makes text fit for a ring's history. It may quote what a server sent.
func asReason(text string) string {
	const limit = change.MaxReason / 2
	printable := func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}
	text = strings.Map(printable, text)
	return text[:min(len(text), limit)]
}

func (c *Checker) logAnswer(m mark, last, next answer) {
	log := c.config.Logger.With("node", m.id, "found", m.why)
	switch {
	case next.change == last.change && next.refusal == last.refusal:
	case next.refusal != "":
		log.Warn("cannot mark the node", "up", m.up, "error", next.refusal)
	case m.up:
		log.Info("marking the node up", "change", next.change)
	default:
		log.Warn("marking the node down", "change", next.change)
	}
}

func (c *Checker) logDoubt(v verdict, members int) {
	switch {
	case v.doubt != nil && !c.doubting:
		c.config.Logger.Error("most members fail their checks, so none is marked down: the fault may be in this machine's network, or in the check",
			"failing", v.failing, "members", members, "example", v.doubt)
	case v.doubt == nil && c.doubting:
		c.config.Logger.Info("at least half of the members pass their checks again")
	}
	c.doubting = v.doubt != nil
}
