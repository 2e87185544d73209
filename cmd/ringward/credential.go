package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

func credentialCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "credential",
		Short: "Create, list and revoke credentials",
		Long: `Create, list and revoke credentials.

These commands edit a file and call no coordinator. A coordinator that was given
the file with --credentials applies each edit within a second.`,
	}
	cmd.AddCommand(createCredentialCommand(), listCredentialsCommand(), revokeCredentialCommand())
	return cmd
}

// credentialsFileCommand gives cmd the flag --credentials, and makes run its body.
func credentialsFileCommand(cmd *cobra.Command, run func(file string, args []string) error) *cobra.Command {
	file := cmd.Flags().String("credentials", "", "the credentials `FILE`")
	allowEnv(cmd, "credentials")
	cmd.Args = checkArgs
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *file == "" {
			return usagef("name the credentials file with --credentials or RINGWARD_CREDENTIALS")
		}
		return run(*file, args)
	}
	return cmd
}

func createCredentialCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Make a credential, and print its token",
		Example: `  ringward credential create cache-nodes --role node --ring cache --credentials credentials.json > token
  ringward credential create kv-nodes --role node --ring kv --node 'kv-*' --credentials credentials.json > token`,
	}
	role := cmd.Flags().String("role", "", "`ROLE`: reader, node or operator")
	rings := cmd.Flags().StringSlice("ring", nil, "limit it to these rings, as `RING[,RING]`")
	nodes := cmd.Flags().StringSlice("node", nil, "tie a node credential to these ids, as `ID[,ID]`; a last * stands for any ending")
	return credentialsFileCommand(cmd, func(file string, args []string) error {
		// An unset shell variable must not widen a credential to every node or ring.
		if cmd.Flags().Changed("node") && len(*nodes) == 0 {
			return usagef("--node is empty: name a node, or leave the flag out to act as any")
		}
		if cmd.Flags().Changed("ring") && len(*rings) == 0 {
			return usagef("--ring is empty: name a ring, or leave the flag out to cover all")
		}
		credential, token, err := access.New(args[0], access.Role(strings.ToLower(*role)), *rings, *nodes...)
		if err != nil {
			return usageError{err}
		}
		if err := access.Add(file, credential); err != nil {
			return err
		}
		output.Line(cmd.ErrOrStderr(), "Added %s to %s. Keep its token, which cannot be shown again.", credential.Name, file)
		_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
		return err
	})
}

func listCredentialsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the credentials"}
	return credentialsFileCommand(cmd, func(file string, _ []string) error {
		credentials, err := access.Read(file)
		if err != nil {
			return err
		}
		t := output.NewTable(cmd.OutOrStdout(), "NAME", "ROLE", "RINGS", "CREATED", "NODES")
		for _, c := range credentials {
			created := ""
			if !c.Created.IsZero() {
				created = c.Created.Format(time.RFC3339)
			}
			rings := cmp.Or(strings.Join(c.Rings, ","), "*")
			t.Row(c.Name, string(c.Role), rings, created, strings.Join(c.Nodes, ","))
		}
		return t.Flush()
	})
}

func revokeCredentialCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke NAME", Short: "Revoke a credential, and end its watch streams"}
	return credentialsFileCommand(cmd, func(file string, args []string) error {
		name := args[0]
		if err := access.Revoke(file, name); err != nil {
			return err
		}
		output.Line(cmd.OutOrStdout(), "Revoked %s in %s.", name, file)
		return nil
	})
}
