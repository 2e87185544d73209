package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

func credentialCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "credential",
		Short: "Create, list and revoke credentials",
		Long: `Create, list and revoke credentials.

With --stored, these commands call a coordinator, and the credentials hold on every
coordinator of its store. With --credentials, they edit a file and call none. A
coordinator that was given that file applies each edit within a second.`,
	}
	cmd.AddCommand(createCredentialCommand(), listCredentialsCommand(), revokeCredentialCommand(), importCredentialsCommand(), disableCredentialsCommand())
	return cmd
}

// fileOrStoreCommand makes cmd one that works on a credentials file, or with --stored on the store.
func fileOrStoreCommand(cmd *cobra.Command, onFile func(file string, args []string) error, onStore func(c *call, args []string) error) *cobra.Command {
	flags := cmd.Flags()
	file := flags.String("credentials", "", "the credentials `FILE`")
	stored := flags.Bool("stored", false, "use the coordinators' store, and no file")
	allowEnv(cmd, "credentials")
	callCoordinator := remoteCommand(cmd, onStore).RunE
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case *stored && isOnCommandLine(cmd, "credentials"):
			return usagef("give --stored or --credentials, and not both")
		case *stored:
			return callCoordinator(cmd, args)
		case *file == "":
			return usagef("name the credentials file with --credentials or RINGWARD_CREDENTIALS, or use the coordinators' store with --stored")
		}
		for _, name := range []string{"server", "token-file", "json", "force"} {
			if isOnCommandLine(cmd, name) {
				return usagef("--%s needs --stored: without it, the command works on %s", name, *file)
			}
		}
		return onFile(*file, args)
	}
	return cmd
}

// isOnCommandLine reports whether a flag was given with another value than its variable has.
func isOnCommandLine(cmd *cobra.Command, name string) bool {
	flag := cmd.Flags().Lookup(name)
	if flag == nil || !flag.Changed {
		return false
	}
	variable := flag.Annotations[envAnnotation]
	return variable == nil || os.Getenv(variable[0]) != strings.Trim(flag.Value.String(), "[]")
}

func createCredentialCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Make a credential, and print its token",
		Example: `  ringward credential create cache-nodes --role node --ring cache --stored > token
  ringward credential create kv-nodes --role node --ring kv --node 'kv-*' --credentials credentials.json > token`,
	}
	role := cmd.Flags().String("role", "", "`ROLE`: reader, node or operator")
	rings := cmd.Flags().StringSlice("ring", nil, "limit it to these rings, as `RING[,RING]`")
	nodes := cmd.Flags().StringSlice("node", nil, "tie a node credential to these ids, as `ID[,ID]`; a last * stands for any ending")
	newCredential := func(name string) (c access.Credential, token string, err error) {
		// An unset shell variable must not widen a credential to every node or ring.
		if cmd.Flags().Changed("node") && len(*nodes) == 0 {
			return c, "", usagef("--node is empty: name a node, or leave the flag out to act as any")
		}
		if cmd.Flags().Changed("ring") && len(*rings) == 0 {
			return c, "", usagef("--ring is empty: name a ring, or leave the flag out to cover all")
		}
		c, token, err = access.New(name, access.Role(strings.ToLower(*role)), *rings, *nodes...)
		if err != nil {
			return c, "", usageError{err}
		}
		return c, token, nil
	}
	onFile := func(file string, args []string) error {
		credential, token, err := newCredential(args[0])
		if err != nil {
			return err
		}
		if err := access.Add(file, credential); err != nil {
			return err
		}
		output.Line(cmd.ErrOrStderr(), "Added %s to %s. Keep its token, which cannot be shown again.", credential.Name, file)
		_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
		return err
	}
	return fileOrStoreCommand(cmd, onFile, func(c *call, args []string) error {
		credential, token, err := newCredential(args[0])
		if err != nil {
			return err
		}
		return createStoredCredential(c, credential, token)
	})
}

func listCredentialsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the credentials"}
	onFile := func(file string, _ []string) error {
		credentials, err := access.Read(file)
		if err != nil {
			return err
		}
		t := output.NewTable(cmd.OutOrStdout(), credentialColumns...)
		for _, c := range credentials {
			t.Row(credentialRow(c.Describe())...)
		}
		return t.Flush()
	}
	return fileOrStoreCommand(cmd, onFile, listStoredCredentials)
}

var credentialColumns = []string{"NAME", "ROLE", "RINGS", "CREATED", "NODES"}

func credentialRow(c wire.Credential) []string {
	created := ""
	if !c.Created.IsZero() {
		created = c.Created.Format(time.RFC3339)
	}
	rings := cmp.Or(strings.Join(c.Rings, ","), "*")
	if c.Problem != "" {
		rings = ""
	}
	return []string{c.Name, c.Role, rings, created, strings.Join(c.Nodes, ",")}
}

func revokeCredentialCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke NAME", Short: "Revoke a credential, and end its watch streams"}
	force := cmd.Flags().Bool("force", false, "revoke even the last stored operator")
	onFile := func(file string, args []string) error {
		name := args[0]
		if err := access.Revoke(file, name); err != nil {
			return err
		}
		output.Line(cmd.OutOrStdout(), "Revoked %s in %s.", name, file)
		return nil
	}
	return fileOrStoreCommand(cmd, onFile, func(c *call, args []string) error { return revokeStoredCredential(c, args[0], *force) })
}
