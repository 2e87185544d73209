package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringstore/peercert"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "List, add and remove the coordinators of a cluster",
		Long: `List, add and remove the coordinators of a cluster.

Three coordinators become a cluster when each is started with its own --peer and
the same --cluster.`,
	}
	cmd.AddCommand(listClusterCommand(), addMemberCommand(), removeMemberCommand(), certsCommand(), salvageCommand())
	return cmd
}

func listClusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show the coordinators, and how many more may be lost",
		Example: "  until ringward cluster list --check; do sleep 1; done",
	}
	check := cmd.Flags().Bool("check", false, "fail unless the state is ok")
	return remoteCommand(cmd, func(c *call, _ []string) error {
		cluster, err := c.Cluster(c.ctx())
		if err != nil {
			return err
		}
		if err := c.printCluster(cluster); err != nil {
			return err
		}
		if *check && cluster.State != wire.ClusterOK {
			return fmt.Errorf("the cluster is %s", cluster.State)
		}
		return nil
	})
}

func (c *call) printCluster(cluster wire.Cluster) error {
	return printResult(c, cluster, func(w io.Writer) error { return render.Cluster(w, cluster) })
}

// warnOfCluster adds a remark to another command's result, if the coordinators need looking after.
func (c *call) warnOfCluster() {
	cluster, err := c.Cluster(c.ctx())
	if err == nil && cluster.Kind != wire.ClusterLone && cluster.State != wire.ClusterOK {
		output.Line(c.notes(), "The cluster of coordinators is %s. %s See 'ringward cluster list'.", cluster.State, cluster.Verdict)
	}
}

func addMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add PEER...",
		Short: "Add members, which vote once they have joined and caught up",
		Long: `Add members, which vote once they have joined and caught up.

Start each with an empty data directory, before or after this command. It needs its
address as --peer, and at least one present member in --cluster.`,
		Example: "  ringward cluster add 10.0.0.2:7401 10.0.0.3:7401",
	}
	return remoteCommand(cmd, func(c *call, peers []string) (err error) {
		var cluster wire.Cluster
		for _, peer := range peers {
			cluster, err = c.AddMember(c.ctx(), peer)
			if err != nil {
				return err
			}
			output.Line(c.notes(), "%s is a member", peer)
		}
		return c.printCluster(cluster)
	})
}

func removeMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove PEER",
		Short: "Remove a member for good, unless that would lose the quorum",
		Long: `Remove a member for good, unless that would lose the quorum.

If the member is running, it stops. It can join again only with an empty data directory.`,
		Example: "  ringward cluster remove 10.0.0.3:7401",
	}
	return remoteCommand(cmd, func(c *call, args []string) error {
		if err := c.RemoveMember(c.ctx(), args[0]); err != nil {
			return err
		}
		removed := struct {
			Removed string `json:"removed"`
		}{args[0]}
		return printResultLine(c, removed, "removed %s", args[0])
	})
}

func certsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "certs DIR HOST...",
		Short: "Make or renew the certificates with which members know each other",
		Long: `Make or renew the certificates with which members know each other.

Each HOST is the IP address or DNS name in a member's --peer, or a wildcard such as
*.example.com. It gets a folder in DIR: copy that to the member, and name it with
--peer-certs. The first run also makes an authority. Keep DIR secret, and use it
again to add a member or to renew a certificate. This command calls no coordinator.`,
		Example: "  ringward cluster certs certs 10.0.0.1 10.0.0.2 10.0.0.3",
		Args:    checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := os.Stat(peercert.Dir(args[0]).Authority())
			isNew := errors.Is(err, os.ErrNotExist)
			issued, err := peercert.Issue(args[0], args[1:])
			if err != nil {
				return err
			}
			if isNew {
				output.Line(cmd.ErrOrStderr(), "Made a new authority in %s. A cluster that already runs does not trust it: for that, name the directory of its own.", args[0])
			}
			t := output.NewTable(cmd.OutOrStdout(), "HOST", "FOLDER", "VALID UNTIL")
			for _, member := range issued {
				t.Row(member.Host, string(member.Dir), member.Expires.Format(time.DateOnly))
			}
			return t.Flush()
		},
	}
}

func salvageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage FILE",
		Short: "Save a backup from the data directory of a member that is stopped",
		Long: `Save a backup from the data directory of a member that is stopped. It needs no
quorum, and changes nothing in the directory.

This is the way out for a cluster whose majority has lost its disks:

  1. Stop every member that is left.
  2. On one of them: ringward cluster salvage rings.backup --data-dir DIR
     Of several, take the one that prints the highest revision.
  3. There too: ringward restore rings.backup --data-dir DIR
  4. Empty the other members' data directories, but for their backups.
  5. Start all members as before, and add the others with 'ringward cluster add'.`,
		Args: checkArgs,
	}
	dataDir := cmd.Flags().String("data-dir", "ringward-data", "`DIR` in which the member keeps its data")
	allowEnv(cmd, "data-dir")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return salvage(cmd, *dataDir, args[0]) }
	return cmd
}

func salvage(cmd *cobra.Command, dataDir, path string) error {
	// A survivor may be behind the last backup, so it must not take that one's place.
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		return errors.Join(fmt.Errorf("%s cannot be made: name a file that does not exist yet", path), err)
	}
	file, err := durable.StageBeside(path, 0o600)
	if err != nil {
		return err
	}
	defer file.Discard()
	revision, err := ringstore.Salvage(cmd.Context(), dataDir, file)
	if err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	backup, err := ringstore.ReadBackup(file)
	if err != nil {
		return err
	}
	if err := file.Commit(path); err != nil {
		return err
	}
	output.Line(cmd.OutOrStdout(), "saved %s to %s, as of revision %d", output.Count(len(backup.Rings), "ring"), path, revision)
	for _, what := range backup.Omitted {
		output.Line(cmd.ErrOrStderr(), "The backup lacks %s", what)
	}
	if len(backup.Omitted) > 0 {
		return errors.New("some of the data is damaged, so the backup is partial")
	}
	return nil
}
