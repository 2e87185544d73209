package main

import (
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/cmd/ringward/internal/memberfile"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition/availability"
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
	addFixedSettingFlags(cmd, &settings)
	addTuningFlags(cmd, &settings)
	showSettingDefaults(cmd)
	return remoteCommand(cmd, func(c *call, args []string) error { return c.createRing(args[0], settings) })
}

// createRing succeeds too if the ring exists with these settings. It looks for the
// ring first, so that only a real creation needs the role operator.
func (c *call) createRing(name string, settings change.Settings) error {
	existing, err := c.Ring(c.ctx(), name)
	if admin.StatusOf(err) == http.StatusNotFound {
		created, createErr := c.CreateRing(c.ctx(), name, settings)
		if createErr == nil {
			return printResultLine(c, created, "Created ring %s. Add nodes with 'ringward join %[1]s ID=ADDR'.", name)
		}
		if admin.StatusOf(createErr) != http.StatusConflict {
			return createErr
		}
		existing, err = c.Ring(c.ctx(), name) // somebody has just created it
	}
	if err != nil {
		return err
	}
	if settings.Onto(existing.Settings) == existing.Settings && settings.Pacing.Onto(existing.Pace) == existing.Pace {
		return printResultLine(c, existing, "Ring %s exists already, with these settings.", name)
	}
	if err := settings.CheckFixed(existing.Settings); err != nil {
		return err
	}
	return fmt.Errorf("ring %s exists with other settings: change them with 'ringward ring set %[1]s'", name)
}

func ringSetCommand() *cobra.Command {
	var settings change.Settings
	cmd := &cobra.Command{
		Use:   "set RING",
		Short: "Change a ring's settings",
		Long:  "Change a ring's settings. Its placement, partitions, vnodes, hash, hash tag and handoff cannot change.",
		Example: `  ringward ring set store --replicas 5 --dry-run
  ringward ring set cache --overlap 1m
  ringward ring set store --copy-rate 50MB`,
	}
	addTuningFlags(cmd, &settings)
	return changeCommand(cmd, func([]string) (change.Batch, error) {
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
	return remoteCommand(cmd, func(c *call, _ []string) error {
		list, err := c.ListRings(c.ctx())
		if err != nil {
			return err
		}
		return printResult(c, list, func(w io.Writer) error {
			if len(list.Rings) == 0 && len(list.Damaged) == 0 {
				output.Line(c.notes(), "There are no rings. Make one with 'ringward ring create RING'.")
				return nil
			}
			if err := render.Rings(w, list); err != nil {
				return err
			}
			for _, damaged := range list.Damaged {
				output.Line(c.notes(), "%s.", damaged.Error)
			}
			return nil
		})
	})
}

func ringShowCommand() *cobra.Command {
	var at when
	cmd := &cobra.Command{
		Use:   "show RING",
		Short: "Show a ring's settings and members",
		Example: `  ringward ring show cache
  ringward ring show cache --at 14:05
  ringward ring show cache --members > members.yaml`,
	}
	cmd.Flags().Var(&at, "at", "show the ring as it was at "+whenHelp)
	asMemberFile := cmd.Flags().Bool("members", false, "print the members as a file for 'ringward apply'")
	remoteCommand(cmd, func(c *call, args []string) error {
		r, err := c.describeRingAt(args[0], at)
		if err != nil {
			return err
		}
		if *asMemberFile {
			return memberfile.Write(c.out(), r.Staying())
		}
		return printResult(c, r, func(w io.Writer) error { return render.Ring(w, r) })
	})
	cmd.MarkFlagsMutuallyExclusive("members", "json")
	return cmd
}

// describeRingAt has more to say of the present than of the past, of which only the epoch is kept.
func (c *call) describeRingAt(name string, at when) (wire.Ring, error) {
	if at == (when{}) {
		return c.Ring(c.ctx(), name)
	}
	past, err := c.ringAt(name, at)
	if err != nil {
		return wire.Ring{}, err
	}
	r := wire.RingOf(past)
	r.Report = availability.GatherEpoch(past).Report()
	return r, nil
}

func ringDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete RING",
		Short:   "Delete a ring and its history",
		Example: "  ringward ring delete cache\n  ringward ring delete cache --force --yes",
	}
	force := cmd.Flags().Bool("force", false, "delete it even if it has members, or is damaged")
	addYesFlag(cmd)
	return remoteCommand(cmd, func(c *call, args []string) error {
		name := args[0]
		describe := c.describeDeletion
		if *force {
			describe = c.describeForcedDeletion
		}
		action, err := describe(name)
		if err != nil {
			return err
		}
		if err := confirm(cmd, action); err != nil {
			return err
		}
		if err := c.DeleteRing(c.ctx(), name, *force); err != nil {
			return err
		}
		return printResultLine(c, deletedJSON{Name: name}, "Deleted ring %s.", name)
	})
}

// deletedJSON is what ring delete --json prints.
type deletedJSON struct {
	Name string `json:"deleted"`
}

// describeDeletion says what deleting a ring would do. If the ring has members it
// fails, so that the user is not asked about what the coordinator would refuse.
func (c *call) describeDeletion(name string) (string, error) {
	r, err := c.Ring(c.ctx(), name)
	if err != nil {
		return "", err
	}
	if len(r.Nodes) > 0 {
		return "", fmt.Errorf("ring %s still has %s: make them leave first, or add --force", name, output.Count(len(r.Nodes), "member"))
	}
	return deletionOf(r), nil
}

func (c *call) describeForcedDeletion(name string) (string, error) {
	r, err := c.Ring(c.ctx(), name)
	if admin.StatusOf(err) == http.StatusServiceUnavailable && c.isDamaged(name) {
		return fmt.Sprintf("delete the damaged ring %s, with any members and all its history", name), nil
	}
	if err != nil {
		return "", err
	}
	return deletionOf(r), nil
}

func deletionOf(r wire.Ring) string {
	return fmt.Sprintf("delete ring %s, with %s and all its history", r.Name, output.Count(len(r.Nodes), "member"))
}

func (c *call) isDamaged(name string) bool {
	list, _ := c.ListRings(c.ctx())
	return slices.ContainsFunc(list.Damaged, func(damaged wire.DamagedRing) bool { return damaged.Name == name })
}
