package main

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
)

// call is one run of a command that calls a coordinator.
type call struct {
	*admin.Client
	// config is what Client was made from.
	config admin.Config
	cmd    *cobra.Command
	// json says that --json was given.
	json bool
}

// ctx ends at Ctrl-C.
func (c *call) ctx() context.Context { return c.cmd.Context() }

// out is standard output, for a command's result.
func (c *call) out() io.Writer { return c.cmd.OutOrStdout() }

// notes is standard error, for progress and remarks.
func (c *call) notes() io.Writer { return c.cmd.ErrOrStderr() }

// followerConfig is for a client that follows a ring on the same coordinators.
func (c *call) followerConfig(name string) client.Config {
	return client.Config{Endpoints: c.config.Endpoints, Token: c.config.Token, HTTPClient: c.config.HTTPClient, NoDiscovery: c.config.NoDiscovery, Ring: name}
}

// printResult prints a result as JSON if that was asked for, and otherwise calls asText.
func printResult[T any](c *call, result T, asText func(io.Writer) error) error {
	if c.json {
		return output.JSON(c.out(), result)
	}
	return asText(c.out())
}

// printResultLine is printResult for a result whose text is one line.
func printResultLine[T any](c *call, result T, format string, args ...any) error {
	if c.json {
		return output.JSON(c.out(), result)
	}
	output.Line(c.out(), format, args...)
	return nil
}

// isTemporary reports whether a call that failed may work later.
func isTemporary(err error) bool {
	status := admin.StatusOf(err)
	switch status {
	case 0: // no coordinator answered
		return true
	case http.StatusTooManyRequests:
		return true
	case http.StatusInsufficientStorage: // a full store stays full until an operator acts
		return false
	}
	return status >= http.StatusInternalServerError
}

// adviceFor says what to do about the error of a call. The error itself cannot,
// since the client library knows nothing of flags.
func adviceFor(cmd *cobra.Command, err error) string {
	callsCoordinator := cmd.Flags().Lookup("server") != nil
	if !callsCoordinator {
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
