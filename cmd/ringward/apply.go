package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/memberfile"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply RING FILE",
		Short: "Make a ring's members equal to a file",
		Long: `Make a ring's members equal to a YAML or JSON list; - is standard input.
It shows the plan and then runs exactly that plan. A field that is left out keeps its value.

  - id: n1
    addr: 10.0.0.1:7000
  - {id: n2, addr: "10.0.0.2:7000", zone: b, weight: 2}
  ...

The last line, "...", shows that the file was not cut off. Without it no node is removed.
JSON needs no such line.`,
		Example: `  ringward ring show store --members > members.yaml
  ringward apply store members.yaml --dry-run
  ringward apply store members.yaml --reason "March order"`,
	}
	how := changeFlags(cmd)
	withForce(cmd)
	replicas := withReplicas(cmd)
	return calling(cmd, func(c *call, args []string) error {
		name, path := args[0], args[1]
		file, err := readMembers(interruptible(c.ctx(), cmd.InOrStdin()), path)
		if err != nil {
			return err
		}
		open, err := c.Changes(c.ctx(), name, 0)
		if err != nil {
			return err
		}
		// An exact plan starts from a ring at rest.
		for !how.dryRun && !how.noWait && slices.ContainsFunc(open, aboutToMove) {
			first := open[slices.IndexFunc(open, aboutToMove)]
			say(c.notes(), "Change %d comes first: %s", first.ID, first.Summary)
			if _, err = c.follow(name, first); err == nil {
				open, err = c.Changes(c.ctx(), name, 0)
			}
			if err != nil {
				return fmt.Errorf("%s was not applied: %w", path, err)
			}
		}
		for _, status := range open {
			say(c.notes(), "Note: change %d is still open: %s", status.ID, status.Summary)
		}
		r, err := c.Ring(c.ctx(), name)
		if err != nil {
			return err
		}
		var staying []ring.Node
		for _, n := range r.Nodes {
			if n.State != ring.Leaving {
				staying = append(staying, n.Node)
			}
		}
		batch, err := file.Batch(staying)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if *replicas != r.Replicas {
			batch.Replicas = *replicas
		}
		moving := slices.IndexFunc(open, aboutToMove)
		switch {
		case !batch.Empty():
			// The real run would first wait for the ring to rest, which a dry run cannot.
			if !how.dryRun || how.noWait || moving < 0 {
				batch.IfEpoch = r.Epoch
			}
		case how.dryRun && c.json:
			batch = unchanging(staying)
		case !how.dryRun && moving >= 0:
			return c.conclude(name, open[moving], false)
		case c.json:
			return printJSON(c.out(), nothingToDo(r.Epoch))
		default:
			say(c.out(), "Nothing to do: the members of ring %s equal %s, at epoch %d.", name, path, r.Epoch)
			return nil
		}
		return how.carryOut(c, name, batch)
	})
}

// unchanging returns a batch that leaves these members as they are, for a dry
// run that has nothing else to ask the plan of.
func unchanging(members []ring.Node) (batch change.Batch) {
	for _, n := range members {
		batch.Update = append(batch.Update, change.Member{ID: n.ID})
	}
	return batch
}

func aboutToMove(status change.Status) bool {
	return status.State == change.Running || status.State == change.Pending && len(status.WaitingOn) == 0
}

// unchanged stands in for the change of a command that had no need to make one.
type unchanged struct {
	State     change.State  `json:"state"`
	Epoch     uint64        `json:"epoch"`
	WaitingOn []change.Wait `json:"waiting_on"`
}

func nothingToDo(epoch uint64) unchanged { return unchanged{change.Done, epoch, []change.Wait{}} }

func readMembers(in io.Reader, path string) (*memberfile.File, error) {
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		in = opened
	}
	file, err := memberfile.Read(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}
