package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/memberfile"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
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
	options := addChangeFlags(cmd)
	addForceFlags(cmd)
	replicas := addReplicasFlag(cmd)
	return remoteCommand(cmd, func(c *call, args []string) error {
		return c.apply(args[0], args[1], *replicas, options)
	})
}

// apply makes a ring's members equal to the file at path. If replicas is zero, it stays.
func (c *call) apply(name, path string, replicas int, options *changeOptions) error {
	file, err := readMemberFile(stdin(c.cmd), path)
	if err != nil {
		return err
	}
	open, err := c.openChanges(c.ctx(), name)
	if err != nil {
		return err
	}
	// The batch is a difference from the present members, so they must hold still.
	if !options.dryRun && !options.noWait {
		open, err = c.waitUntilAtRest(name, open)
		if err != nil {
			return fmt.Errorf("%s was not applied: %w", path, err)
		}
	}
	for _, status := range open {
		output.Line(c.notes(), "Note: change %d is still open: %s", status.ID, status.Summary)
	}

	r, err := c.Ring(c.ctx(), name)
	if err != nil {
		return err
	}
	members := stayingMembers(r)
	batch, err := file.Batch(members)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if replicas != r.Replicas {
		batch.Replicas = replicas
	}

	moving, isMoving := findMoving(open)
	if !batch.Empty() {
		// A real run would wait first, so its dry run must not be tied to this epoch.
		realRunWouldWait := options.dryRun && !options.noWait && isMoving
		if !realRunWouldWait {
			batch.IfEpoch = r.Epoch
		}
		return c.runChange(name, batch, options)
	}
	switch {
	case options.dryRun && c.json: // a script expects a plan
		return c.runChange(name, noOpBatch(members), options)
	case !options.dryRun && isMoving: // the members equal the file only once that change is done
		return c.printOutcome(name, moving)
	}
	return printResultLine(c, noChangeAt(r.Epoch), "Nothing to do: the members of ring %s equal %s, at epoch %d.", name, path, r.Epoch)
}

// waitUntilAtRest follows the open changes that are moving, and returns the others.
func (c *call) waitUntilAtRest(name string, open []change.Status) ([]change.Status, error) {
	for {
		moving, found := findMoving(open)
		if !found {
			return open, nil
		}
		output.Line(c.notes(), "Change %d comes first: %s", moving.ID, moving.Summary)
		_, err := c.follow(name, moving)
		if err != nil {
			return nil, err
		}
		open, err = c.openChanges(c.ctx(), name)
		if err != nil {
			return nil, err
		}
	}
}

// findMoving returns a change that is running or about to. It passes over one that
// waits, such as the join of a node that has not started, since that may never end.
func findMoving(open []change.Status) (change.Status, bool) {
	for _, status := range open {
		isReady := status.State == change.Pending && len(status.WaitingOn) == 0
		if status.State == change.Running || isReady {
			return status, true
		}
	}
	return change.Status{}, false
}

// stayingMembers returns the members that belong in a member file.
func stayingMembers(r wire.Ring) []ring.Node {
	var staying []ring.Node
	for _, n := range r.Nodes {
		if n.State != ring.Leaving {
			staying = append(staying, n.Node)
		}
	}
	return staying
}

// readMemberFile reads standard input if path is "-".
func readMemberFile(standardInput io.Reader, path string) (*memberfile.File, error) {
	in := standardInput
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
