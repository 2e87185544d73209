package main

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ringstore"
)

func storeCredential(c *call, credential access.Credential) error {
	request := wire.NewCredential{Rights: credential.Describe().Rights, SHA256: hex.EncodeToString(credential.Hash[:])}
	return c.PutCredential(c.ctx(), credential.Name, request)
}

func createStoredCredential(c *call, credential access.Credential, token string) error {
	before, err := c.Credentials(c.ctx())
	if err != nil {
		return err
	}
	err = storeCredential(c, credential)
	switch {
	case err != nil && !isTemporary(err):
		return err
	case err != nil:
		// It may be the first, and then this token is the only way in.
		output.Line(c.notes(), "%s may have been stored all the same, so its token follows.", credential.Name)
	case before.Required:
		output.Line(c.notes(), "Stored %s. Keep its token, which cannot be shown again.", credential.Name)
	default:
		output.Line(c.notes(), "Stored %s, and from now on every caller needs a credential. Keep its token, which cannot be shown again.", credential.Name)
	}
	created := wire.CreatedCredential{Credential: access.Stored{Credential: credential}.Describe(), Token: token}
	return cmp.Or(printResultLine(c, created, "%s", token), err)
}

func listStoredCredentials(c *call, _ []string) error {
	list, err := c.Credentials(c.ctx())
	if err != nil {
		return err
	}
	return printResult(c, list, func(w io.Writer) error {
		if !list.Required {
			output.Line(w, "No credential is stored, and every program on the coordinator's machine is an operator.")
			return nil
		}
		t := output.NewTable(w, slices.Concat(credentialColumns, []string{"IN", "BY", "PROBLEM"})...)
		for _, credential := range list.Credentials {
			t.Row(append(credentialRow(credential), credential.Source, credential.CreatedBy, credential.Problem)...)
		}
		return t.Flush()
	})
}

func revokeStoredCredential(c *call, name string, force bool) error {
	if err := access.CheckName(name); err != nil { // a token given by mistake must not end up in a URL
		return usageError{err}
	}
	revocation, err := c.RevokeCredential(c.ctx(), name, force)
	if err != nil {
		return err
	}
	if err := printResultLine(c, revocation, "Revoked %s in the store.", name); err != nil {
		return err
	}
	if revocation.StillInFile {
		return fmt.Errorf("its token still works, since the coordinator's credentials file has it too: run 'ringward credential revoke %s --credentials FILE' for each coordinator's file", name)
	}
	return nil
}

func importCredentialsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Put a credentials file's credentials in the store, with their tokens unchanged",
	}
	return remoteCommand(cmd, func(c *call, args []string) error {
		credentials, err := access.Read(args[0])
		if err != nil {
			return err
		}
		// A coordinator that asks for no credential takes only such a one as its first.
		if i := slices.IndexFunc(credentials, func(c access.Credential) bool { return c.ManagesCredentials() }); i > 0 {
			credentials[0], credentials[i] = credentials[i], credentials[0]
		}
		names := []string{}
		for _, credential := range credentials {
			if err := storeCredential(c, credential); err != nil {
				return fmt.Errorf("%s, after %s: %w", credential.Name, output.Count(len(names), "credential"), err)
			}
			names = append(names, credential.Name)
		}
		return printResultLine(c, names, "Stored %s. Now start each coordinator without --credentials, or a revocation must be made in its file too.", output.Count(len(names), "credential"))
	})
}

func disableCredentialsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "disable",
		Short: "Delete all stored credentials, so that coordinators on loopback ask for none",
	}
	addYesFlag(cmd)
	return remoteCommand(cmd, func(c *call, _ []string) error {
		if err := confirm(cmd, "delete all stored credentials, and make every program on the coordinators' machines an operator"); err != nil {
			return err
		}
		if err := c.DisableCredentials(c.ctx()); err != nil {
			return err
		}
		return printResultLine(c, wire.Credentials{Credentials: []wire.Credential{}}, "No credential is asked for any more.")
	})
}

// printRestoredKeyring says which stored credentials a restore has left.
func printRestoredKeyring(w io.Writer, keyring *ringstore.SavedKeyring, choice ringstore.KeyringChoice) {
	if keyring == nil {
		return
	}
	names := strings.Join(keyring.Names(), ", ")
	switch {
	case !keyring.Begun:
		output.Line(w, "Credentials are required and none is stored: start a coordinator with --credentials, or with a new --first-token-file. A token in an old one would be in force again.")
	case names == "":
		output.Line(w, "Credentials are required and all stored ones were revoked: start a coordinator with --credentials.")
	case choice == ringstore.RestoreKeyring:
		output.Line(w, "The backup's credentials are in force: %s. Revoke again any that you have revoked since.", names)
	default:
		output.Line(w, "The store keeps its own credentials, and takes none from the backup: %s.", names)
	}
}
