package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import RING FILE --from nginx|twemproxy|redis",
		Short: "Make a ring of a running fleet, without moving a key",
		Long: `Make a timed ring that gives every key the owner it has today; - is standard input.
What cannot be reproduced is refused by name. Importing the same file again is harmless.`,
		Example: `  ringward import pages /etc/nginx/nginx.conf --from nginx --pool page_cache
  ringward import carts nutcracker.yml --from twemproxy --dry-run
  redis-cli cluster nodes | ringward import sessions - --from redis`,
	}
	var from adopt.Program
	var overlap *ring.Duration
	choiceFlag(cmd, &from, "from", "whose file it is", adopt.Nginx, adopt.Twemproxy, adopt.Redis)
	_ = cmd.MarkFlagRequired("from") // the flag exists
	pool := cmd.Flags().String("pool", "", "`NAME` of the upstream or pool, if the file has several")
	durationFlag(cmd, &overlap, "overlap", "`DURATION` of transfer and of cutover in later changes")
	tellDefault(cmd, "overlap", ring.Defaults().Overlap)
	how := changeFlags(cmd)
	return calling(cmd, func(c *call, args []string) (err error) {
		var fleet *adopt.Fleet
		if args[1] == "-" {
			fleet, err = adopt.Import(from, interruptible(c.ctx(), cmd.InOrStdin()), *pool)
		} else {
			fleet, err = adopt.ImportFile(from, args[1], *pool)
		}
		if err != nil {
			return err
		}
		for _, note := range fleet.Notes {
			say(c.notes(), "Note: %s", note)
		}
		settings := change.Stating(fleet.Settings)
		settings.Tuning = change.Tuning{Overlap: overlap}
		return c.importFleet(args[0], fleet, settings, how)
	})
}

func (c *call) importFleet(name string, fleet *adopt.Fleet, settings change.Settings, how *manner) error {
	batch := batchOf(fleet)
	batch.Reason = how.reason
	wanted, err := fleet.Ring(name, "import", time.Now())
	if err == nil {
		err = errors.Join(batch.Validate(), settings.Onto(fleet.Settings).Validate())
	}
	if err != nil {
		return err
	}
	have, err := c.Snapshot(c.ctx(), name, admin.When{})
	if err != nil && admin.StatusOf(err) != http.StatusNotFound {
		return err
	}
	if have != nil {
		if err := settings.CheckFixed(have.Settings()); err != nil {
			return err
		}
		if have.NumNodes() > 0 && !sameFleet(have, wanted) {
			return fmt.Errorf("ring %s exists with other members or owners than the file gives it: import under another name, or change it with join, leave or apply", name)
		}
	}
	if have != nil {
		batch.IfEpoch, batch.Replicas, batch.Settings = have.Epoch(), settings.Replicas, &settings.Tuning
	}
	if how.dryRun {
		return c.previewImport(have, wanted, batch)
	}
	if have != nil && have.NumNodes() > 0 {
		return report(c, nothingToDo(have.Epoch()), nil, func(w io.Writer) error {
			say(w, "Nothing to do: ring %s equals the file, at epoch %d.", name, have.Epoch())
			return nil
		})
	}

	// From here on Ctrl-C must not leave half a ring behind.
	ctx := context.WithoutCancel(c.ctx())
	var status change.Status
	if have == nil {
		var created wire.Ring
		if created, err = c.PutRing(ctx, name, settings); err != nil {
			return err
		}
		batch.IfEpoch = created.Epoch
	}
	if status, err = c.Submit(ctx, name, batch, 5*time.Second); have == nil && (err != nil && !passing(err) || status.State == change.Failed) {
		_ = c.DeleteRing(ctx, name, false) // refused if somebody else has given it members
	}
	if err != nil {
		return err
	}
	if status.State != change.Done || c.json {
		return c.conclude(name, status, !how.noWait)
	}
	err = printNodes(c.out(), wire.RingOf(wanted).Nodes)
	say(c.out(), "Imported %s into ring %s, at epoch %d. Every key keeps its owner.", counted(wanted.NumNodes(), "node"), name, status.Epoch)
	return err
}

func (c *call) previewImport(have, wanted *ring.Ring, batch change.Batch) error {
	var plan change.Plan
	var err error
	switch {
	case have == nil:
		plan, err = planForNewRing(wanted, batch)
	case have.NumNodes() == 0:
		plan, err = c.Plan(c.ctx(), have.Name(), batch)
	default:
		plan, err = c.Plan(c.ctx(), have.Name(), unchanging(have.Nodes()))
	}
	if err != nil {
		return err
	}
	if !c.json {
		say(c.out(), "Ring %s would have placement %s and hash %s.", wanted.Name(), wanted.Settings().Placement, wanted.Settings().Hash)
	}
	return c.reportDryRun(wanted.Name(), plan)
}

// planForNewRing runs the coordinator's planner here, since the coordinator has
// no ring to ask about yet.
func planForNewRing(wanted *ring.Ring, batch change.Batch) (change.Plan, error) {
	empty, err := ring.New(wanted.Name(), wanted.UID(), wanted.Settings(), wanted.Time())
	if err != nil {
		return change.Plan{}, err
	}
	return transition.NewState(empty).Plan(batch)
}

func batchOf(fleet *adopt.Fleet) (batch change.Batch) {
	for _, n := range fleet.Nodes {
		fields, _ := change.Between(ring.Node{Up: true}, n)
		batch.Join = append(batch.Join, change.Member{ID: n.ID, Fields: fields})
	}
	for _, rg := range fleet.Ranges {
		batch.Layout = append(batch.Layout, change.Assignment{Span: rg.Span, Owners: rg.Owners})
	}
	return batch
}

// sameFleet leaves health aside: where that decides an owner, the ranges show it.
func sameFleet(a, b *ring.Ring) bool {
	moves, _ := ring.Diff(a.Ranges(), b.Ranges())
	return len(moves) == 0 && a.Phase() == b.Phase() && slices.EqualFunc(a.Nodes(), b.Nodes(), func(a, b ring.Node) bool {
		return a.ID == b.ID && a.Addr == b.Addr && a.Weight == b.Weight
	})
}
