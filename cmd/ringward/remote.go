package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
)

// remote holds the flags of every command that calls a coordinator.
type remote struct {
	servers           []string
	tokenFile, caFile string
	json              bool
}

// call is one run of a command that calls a coordinator.
type call struct {
	*admin.Client
	// config is what Client was made from, for commands that also need client.Dial.
	config admin.Config
	cmd    *cobra.Command
	json   bool
}

func (c *call) ctx() context.Context { return c.cmd.Context() }

// out is for a command's result, and notes for what accompanies it.
func (c *call) out() io.Writer   { return c.cmd.OutOrStdout() }
func (c *call) notes() io.Writer { return c.cmd.ErrOrStderr() }

// report prints the result of a call that did not fail: as JSON if asked, or else by text.
func report[T any](c *call, result T, err error, text func(io.Writer) error) error {
	switch {
	case err != nil:
		return err
	case c.json:
		return printJSON(c.out(), result)
	}
	return text(c.out())
}

// calling gives cmd the shared client flags and makes run its body. Unless cmd
// says otherwise, its arguments are checked against its Use line.
func calling(cmd *cobra.Command, run func(c *call, args []string) error) *cobra.Command {
	var r remote
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&r.json, "json", false, "print JSON")
	flags.StringSliceVar(&r.servers, "server", []string{"http://127.0.0.1:7400"}, "coordinators to call, as `URL[,URL]`")
	flags.StringVar(&r.tokenFile, "token-file", "", "`FILE` with the bearer credential, instead of $RINGWARD_TOKEN")
	flags.StringVar(&r.caFile, "ca-file", "", "`FILE` with the PEM certificates to trust for https")
	withEnv(cmd, "server", "token-file", "ca-file")
	if cmd.Args == nil {
		cmd.Args = argsAsInUse
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = r.complete
	}
	if flags.Lookup("node") != nil {
		_ = cmd.RegisterFlagCompletionFunc("node", r.completeNodeFlag) // the flag exists
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if names := strings.Fields(cmd.Use); len(args) > 0 && len(names) > 1 && names[1] == "RING" {
			if err := ring.CheckName(args[0]); err != nil {
				return usageError{err}
			}
		}
		c, err := r.dial(cmd)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(c, args)
	}
	return cmd
}

func (r *remote) dial(cmd *cobra.Command) (*call, error) {
	config := admin.Config{Endpoints: r.servers, Token: strings.TrimSpace(os.Getenv("RINGWARD_TOKEN"))}
	if r.tokenFile != "" {
		token, err := readTextFile(r.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		config.Token = strings.TrimSpace(token)
	}
	if r.caFile != "" {
		pem, err := os.ReadFile(r.caFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", r.caFile)
		}
		config.HTTPClient = &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots},
		}}
	}
	client, err := admin.New(config)
	if err != nil {
		return nil, usagef("--server: %w", err)
	}
	return &call{Client: client, config: config, cmd: cmd, json: r.json}, nil
}

// readTextFile decodes a file by its byte order mark, if it has one.
func readTextFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return text, err
}

// advice says what to do next about an error of a call, where the error itself cannot know.
func advice(cmd *cobra.Command, err error) string {
	if cmd.Flags().Lookup("server") == nil {
		return ""
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return "Start a coordinator with 'ringward serve', or name one with --server or RINGWARD_SERVER."
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "Name the certificate of its authority with --ca-file or RINGWARD_CA_FILE."
	}
	if admin.StatusOf(err) == http.StatusUnauthorized {
		return "Put a credential in RINGWARD_TOKEN, or name a file that holds one with --token-file."
	}
	return ""
}
