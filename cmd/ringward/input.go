package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ringward/ringward/cmd/ringward/internal/prompt"
)

// errDeclined ends a command that the user did not confirm.
var errDeclined = errors.New("nothing was changed")

// stdin returns standard input, as a reader that Ctrl-C ends.
func stdin(cmd *cobra.Command) io.Reader { return prompt.Interruptible(cmd.Context(), cmd.InOrStdin()) }

// addYesFlag gives cmd the flag that confirm reads.
func addYesFlag(cmd *cobra.Command) { cmd.Flags().BoolP("yes", "y", false, "do not ask first") }

// confirm returns nil if the user agrees to an action, such as "delete ring a".
// It asks on a terminal, and needs --yes elsewhere.
func confirm(cmd *cobra.Command, action string) error {
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	if !prompt.IsTerminal(cmd.InOrStdin()) {
		return usagef("this would %s, and there is no terminal to ask on: add --yes to go on", action)
	}
	if !prompt.Agrees(stdin(cmd), cmd.ErrOrStderr(), action) {
		return errDeclined
	}
	return nil
}

// readSecret returns what a file holds or, if none is named, what a variable does.
// A secret is never a flag, which every user of the machine could read.
func readSecret(variable, file string) (string, error) {
	if file == "" {
		return os.Getenv(variable), nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return strings.TrimRight(text, "\r\n"), err
}

func readAuthorities(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return roots, nil
}
