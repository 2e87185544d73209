package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/memberfile"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply RING [FILE]",
		Short: "Make a ring's members equal to a file, or to a DNS name's records",
		Long: `Make a ring's members equal to a YAML or JSON list; - is standard input.
It shows the plan and then runs exactly that plan. A field that is left out keeps its value.

  - id: n1
    addr: 10.0.0.1:7000
  - {id: n2, addr: "10.0.0.2:7000", zone: b, weight: 2}
  ...

The last line, "...", shows that the file was not cut off. Without it no node is removed.
JSON needs no such line.

With --dns in place of FILE, the members of a timed ring come from DNS. An answer
that fails, is empty or lacks more than a third of the members removes nobody.`,
		Example: `  ringward ring show store --members > members.yaml
  ringward apply store members.yaml --dry-run
  ringward apply store members.yaml --reason "March order"
  ringward apply cache --dns memcached.default.svc.cluster.local:11211 --watch
  ringward apply web --dns _web._tcp.service.consul --name-server 127.0.0.1:8600`,
	}
	options := addChangeFlags(cmd)
	addForceFlags(cmd)
	replicas := addReplicasFlag(cmd)
	dns := addDNSFlags(cmd)
	return remoteCommand(cmd, func(c *call, args []string) error {
		if err := checkApplyFlags(cmd, dns, len(args) > 1); err != nil {
			return err
		}
		if len(args) == 1 {
			return c.applyDNS(args[0], dns, *replicas, options)
		}
		file, err := readMemberFile(stdin(c.cmd), args[1])
		if err != nil {
			return err
		}
		return c.apply(args[0], memberList{name: args[1], batch: file.Batch}, *replicas, options)
	})
}

// memberList is a file or an answer from DNS.
type memberList struct {
	name string
	// batch returns what makes the present members equal to the list.
	batch func(members []ring.Node) (change.Batch, error)
	// isPartial, if set, says that the last batch left some of the difference.
	isPartial func() bool
}

// apply makes a ring's members equal to a list. If replicas is zero, it stays.
func (c *call) apply(name string, list memberList, replicas int, options *changeOptions) error {
	open, err := c.openChanges(c.ctx(), name)
	if err != nil {
		return err
	}
	// The batch is a difference from the present members, so they must hold still.
	if !options.dryRun && !options.noWait {
		open, err = c.waitUntilAtRest(name, open)
		if err != nil {
			return fmt.Errorf("%s was not applied: %w", list.name, err)
		}
	}
	for _, status := range open {
		output.Line(c.notes(), "Note: change %d is still open: %s", status.ID, status.Summary)
	}

	r, err := c.Ring(c.ctx(), name)
	if err != nil {
		return err
	}
	members := r.Staying()
	batch, err := list.batch(members)
	if err != nil {
		return fmt.Errorf("%s: %w", list.name, err)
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
	case list.isPartial != nil && list.isPartial(): // the caller says what is left
		return nil
	case !options.dryRun && isMoving: // the members equal the file only once that change is done
		return c.printOutcome(name, moving)
	}
	return printResultLine(c, noChangeAt(r.Epoch), "Nothing to do: the members of ring %s equal %s, at epoch %d.", name, list.name, r.Epoch)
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
