package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/cmd/ringward/internal/memberfile"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func ringCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ring", Short: "Create, list, show, set and delete rings"}
	cmd.AddCommand(ringCreateCommand(), ringListCommand(), ringShowCommand(), ringSetCommand(), ringDeleteCommand())
	return cmd
}

func ringCreateCommand() *cobra.Command {
	var settings change.Settings
	cmd := &cobra.Command{
		Use:   "create RING",
		Short: "Create a ring",
		Long: `Create a ring. Creating it again with the same settings is harmless.

The handoff says how a range changes hands:
  shared     replicated stores; the nodes embed Ringward's node library
  exclusive  one owner at any instant; the nodes embed the library
  timed      servers that know nothing of Ringward, such as memcached`,
		Example: `  ringward ring create cache --handoff timed --overlap 2s
  ringward ring create store --replicas 3`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	fixedFlags(cmd, &settings)
	tuningFlags(cmd, &settings, true)
	return calling(cmd, func(c *call, args []string) error {
		r, err := c.Ring(c.ctx(), args[0])
		outcome := "Ring %s exists already, with these settings."
		switch {
		case admin.StatusOf(err) == http.StatusNotFound:
			r, err = c.PutRing(c.ctx(), args[0], settings)
			outcome = "Created ring %s. Add nodes with 'ringward join %[1]s ID=ADDR'."
		case err == nil && settings.Onto(r.Settings) != r.Settings:
			err = cmp.Or(settings.CheckFixed(r.Settings), fmt.Errorf("ring %s exists with other settings: change them with 'ringward ring set %[1]s'", r.Name))
		}
		return report(c, r, err, func(w io.Writer) error {
			say(w, outcome, r.Name)
			return nil
		})
	})
}

func ringSetCommand() *cobra.Command {
	var settings change.Settings
	cmd := &cobra.Command{
		Use:   "set RING",
		Short: "Change a ring's settings",
		Long:  "Change a ring's settings. Its placement, partitions, vnodes, hash, hash tag and handoff cannot change.",
		Example: `  ringward ring set store --replicas 5 --dry-run
  ringward ring set cache --overlap 1m`,
	}
	tuningFlags(cmd, &settings, false)
	return changing(cmd, func(*call, []string) (change.Batch, error) {
		batch := change.Batch{Replicas: settings.Replicas}
		if settings.Tuning != (change.Tuning{}) {
			batch.Settings = &settings.Tuning
		}
		if batch.Empty() {
			return batch, usagef("name a setting to change, such as --replicas 3")
		}
		return batch, nil
	})
}

func ringListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the rings", Example: "  ringward ring list --json"}
	return calling(cmd, func(c *call, _ []string) error {
		list, err := c.ListRings(c.ctx())
		return report(c, list, err, func(w io.Writer) error {
			if len(list.Rings)+len(list.Damaged) == 0 {
				say(c.notes(), "There are no rings. Make one with 'ringward ring create RING'.")
				return nil
			}
			t := newTable(w, "RING", "NODES", "DOWN", "EPOCH", "PHASE", "HANDOFF", "PLACEMENT", "REPLICAS")
			for _, r := range list.Rings {
				t.row(r.Name, strconv.Itoa(len(r.Nodes)), strconv.Itoa(len(downNodes(r))), decimal(r.Epoch), string(r.Phase),
					string(r.Handoff), string(r.Placement), strconv.Itoa(r.Replicas))
			}
			for _, damaged := range list.Damaged {
				t.row(damaged.Name, "-", "-", "-", "DAMAGED", "-", "-", "-")
			}
			err := t.flush()
			for _, damaged := range list.Damaged {
				say(c.notes(), "%s.", damaged.Error)
			}
			return err
		})
	})
}

func ringShowCommand() *cobra.Command {
	var at moment
	cmd := &cobra.Command{
		Use:   "show RING",
		Short: "Show a ring's settings and members",
		Example: `  ringward ring show cache
  ringward ring show cache --at 14:05
  ringward ring show cache --members > members.yaml`,
	}
	cmd.Flags().Var(&at, "at", "show the ring as it was at "+momentHelp)
	members := cmd.Flags().Bool("members", false, "print the members as a file for 'ringward apply'")
	calling(cmd, func(c *call, args []string) error {
		snapshot, err := c.ringAt(args[0], at)
		if err != nil {
			return err
		}
		r := wire.RingOf(snapshot)
		if *members {
			nodes := slices.DeleteFunc(snapshot.Nodes(), func(n ring.Node) bool { return n.State == ring.Leaving })
			slices.SortStableFunc(nodes, func(a, b ring.Node) int { return cmp.Compare(a.Order, b.Order) })
			return memberfile.Write(c.out(), nodes)
		}
		return report(c, r, nil, func(w io.Writer) error {
			say(w, "%s", headline(r))
			fmt.Fprintln(w)
			if err := printSettings(w, r); err != nil || len(r.Nodes) == 0 {
				return err
			}
			fmt.Fprintln(w)
			return printNodes(w, r.Nodes)
		})
	})
	cmd.MarkFlagsMutuallyExclusive("members", "json")
	return cmd
}

func printNodes(w io.Writer, nodes []wire.Node) error {
	t := newTable(w, "NODE", "ADDR", "ZONE", "WEIGHT", "STATE", "HEALTH", "SHARE")
	for _, n := range nodes {
		t.row(n.ID, n.Addr, n.Zone, number(n.Weight), string(n.State), upOrDown(n.Up), percent(n.Share))
	}
	return t.flush()
}

func ringDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete RING",
		Short:   "Delete a ring and its history",
		Example: "  ringward ring delete cache\n  ringward ring delete cache --force --yes",
	}
	force := cmd.Flags().Bool("force", false, "delete it even if it has members, or is damaged")
	withYes(cmd)
	return calling(cmd, func(c *call, args []string) error {
		name := args[0]
		loss, err := c.deletionOf(name, *force)
		if err != nil {
			return err
		}
		if err := confirm(cmd, loss); err != nil {
			return err
		}
		deleted := struct {
			Name string `json:"deleted"`
		}{name}
		return report(c, deleted, c.DeleteRing(c.ctx(), name, *force), func(w io.Writer) error {
			say(w, "Deleted ring %s.", name)
			return nil
		})
	})
}

// deletionOf says what deleting a ring would do, or why that needs --force.
func (c *call) deletionOf(name string, force bool) (string, error) {
	r, err := c.Ring(c.ctx(), name)
	if force && admin.StatusOf(err) == http.StatusServiceUnavailable && c.isDamaged(name) {
		return fmt.Sprintf("delete the damaged ring %s, with any members and all its history", name), nil
	}
	if err != nil {
		return "", err
	}
	members := counted(len(r.Nodes), "member")
	if len(r.Nodes) > 0 && !force {
		return "", fmt.Errorf("ring %s still has %s: make them leave first, or add --force", name, members)
	}
	return fmt.Sprintf("delete ring %s, with %s and all its history", name, members), nil
}

func (c *call) isDamaged(name string) bool {
	list, _ := c.ListRings(c.ctx())
	return slices.ContainsFunc(list.Damaged, func(damaged wire.DamagedRing) bool { return damaged.Name == name })
}
