package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// importWait is how long the coordinator may take to finish the import before it
// answers. After that, the command follows the change like any other.
const importWait = 5 * time.Second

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
	showDefault(cmd, "overlap", ring.Defaults().Overlap)
	options := addChangeFlags(cmd)
	return remoteCommand(cmd, func(c *call, args []string) error {
		name, file := args[0], args[1]
		var fleet *adopt.Fleet
		var err error
		if file == "-" {
			fleet, err = adopt.Import(from, stdin(cmd), *pool)
		} else {
			fleet, err = adopt.ImportFile(from, file, *pool)
		}
		if err != nil {
			return err
		}
		for _, note := range fleet.Notes {
			output.Line(c.notes(), "Note: %s", note)
		}
		settings := change.Stating(fleet.Settings)
		settings.Tuning = change.Tuning{Overlap: overlap}
		return c.importFleet(name, fleet, settings, options)
	})
}

func (c *call) importFleet(name string, fleet *adopt.Fleet, settings change.Settings, options *changeOptions) error {
	wanted, err := fleet.Ring(name, "import", time.Now())
	if err != nil {
		return err
	}
	batch := batchOfFleet(fleet)
	batch.Reason = options.reason
	if err := errors.Join(batch.Validate(), settings.Onto(fleet.Settings).Validate()); err != nil {
		return err
	}

	// existing is nil if there is no ring of that name.
	existing, err := c.Snapshot(c.ctx(), name, admin.When{})
	if err != nil && admin.StatusOf(err) != http.StatusNotFound {
		return err
	}
	hasMembers := existing != nil && existing.NumNodes() > 0
	if existing != nil {
		if err := settings.CheckFixed(existing.Settings()); err != nil {
			return err
		}
		batch.IfEpoch = existing.Epoch()
		batch.Replicas = settings.Replicas
		batch.Settings = &settings.Tuning
	}
	switch {
	case hasMembers && !sameMembersAndOwners(existing, wanted):
		return fmt.Errorf("ring %s exists with other members or owners than the file gives it: import under another name, or change it with join, leave or apply", name)
	case options.dryRun:
		return c.previewImport(existing, wanted, batch)
	case hasMembers:
		return printResultLine(c, noChangeAt(existing.Epoch()), "Nothing to do: ring %s equals the file, at epoch %d.", name, existing.Epoch())
	}

	// From here on, Ctrl-C must not leave a ring without its members behind.
	ctx := context.WithoutCancel(c.ctx())
	var status change.Status
	if existing == nil {
		status, err = c.createRingWithMembers(ctx, name, settings, batch)
	} else {
		status, err = c.Submit(ctx, name, batch, importWait)
	}
	if err != nil {
		return err
	}
	if status.State != change.Done || c.json {
		if options.noWait {
			return c.printOutcome(name, status)
		}
		return c.awaitOutcome(name, status)
	}
	err = render.Nodes(c.out(), wire.RingOf(wanted).Nodes)
	output.Line(c.out(), "Imported %s into ring %s, at epoch %d. Every key keeps its owner.", output.Count(wanted.NumNodes(), "node"), name, status.Epoch)
	return err
}

// createRingWithMembers deletes the new ring again if its members are refused.
// After an outage it does not, since the change may have been stored.
func (c *call) createRingWithMembers(ctx context.Context, name string, settings change.Settings, batch change.Batch) (change.Status, error) {
	created, err := c.CreateRing(ctx, name, settings)
	if err != nil {
		return change.Status{}, err
	}
	batch.IfEpoch = created.Epoch
	status, err := c.Submit(ctx, name, batch, importWait)
	wasRefused := err != nil && !isTemporary(err)
	if wasRefused || status.State == change.Failed {
		// Without force, this fails if somebody else has given the ring members.
		const force = false
		_ = c.DeleteRing(ctx, name, force)
	}
	return status, err
}

func (c *call) previewImport(existing, wanted *ring.Ring, batch change.Batch) error {
	var plan change.Plan
	var err error
	switch {
	case existing == nil:
		plan, err = planForNewRing(wanted, batch)
	case existing.NumNodes() == 0:
		plan, err = c.Plan(c.ctx(), existing.Name(), batch)
	default:
		plan, err = c.Plan(c.ctx(), existing.Name(), noOpBatch(existing.Nodes()))
	}
	if err != nil {
		return err
	}
	if !c.json {
		output.Line(c.out(), "Ring %s would have placement %s and hash %s.", wanted.Name(), wanted.Settings().Placement, wanted.Settings().Hash)
	}
	return c.printDryRun(wanted.Name(), plan)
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

// batchOfFleet joins the fleet's nodes, and states its layout if it has one.
func batchOfFleet(fleet *adopt.Fleet) change.Batch {
	var batch change.Batch
	for _, n := range fleet.Nodes {
		fields, _ := change.Between(ring.Node{Up: true}, n)
		batch.Join = append(batch.Join, change.Member{ID: n.ID, Fields: fields})
	}
	for _, rg := range fleet.Ranges {
		batch.Layout = append(batch.Layout, change.Assignment{Span: rg.Span, Owners: rg.Owners})
	}
	return batch
}

// sameMembersAndOwners does not compare which nodes are up. Where that decides an
// owner, the ranges differ.
func sameMembersAndOwners(a, b *ring.Ring) bool {
	sameMembers := slices.EqualFunc(a.Nodes(), b.Nodes(), func(x, y ring.Node) bool {
		return x.ID == y.ID && x.Addr == y.Addr && x.Weight == y.Weight
	})
	moves, _ := ring.Diff(a.Ranges(), b.Ranges())
	return sameMembers && len(moves) == 0 && a.Phase() == b.Phase()
}
