package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
)

// remoteFlags are the flags of every command that calls a coordinator.
type remoteFlags struct {
	servers   []string
	tokenFile string
	caFile    string
	json      bool

	noDiscovery bool
}

// remoteCommand makes cmd a command that calls a coordinator: it adds the flags
// for that, and makes run its body. Unless cmd says otherwise, its arguments are
// checked and completed according to its Use line.
func remoteCommand(cmd *cobra.Command, run func(c *call, args []string) error) *cobra.Command {
	var remote remoteFlags
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&remote.json, "json", false, "print JSON")
	flags.StringSliceVar(&remote.servers, "server", []string{"http://127.0.0.1:7400"}, "coordinators to call, as `URL[,URL]`")
	flags.StringVar(&remote.tokenFile, "token-file", "", "`FILE` with the bearer credential, instead of $RINGWARD_TOKEN")
	flags.StringVar(&remote.caFile, "ca-file", "", "`FILE` with the PEM certificates to trust for https")
	flags.BoolVar(&remote.noDiscovery, "no-discovery", false, "call only --server, and learn no other coordinator")
	allowEnv(cmd, "server", "token-file", "ca-file", "no-discovery")

	if cmd.Args == nil {
		cmd.Args = checkArgs
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = remote.completeArg
	}
	if flags.Lookup("node") != nil {
		_ = cmd.RegisterFlagCompletionFunc("node", remote.completeNodeFlag) // the flag exists
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && kindOfArg(cmd, 0) == "RING" {
			if err := ring.CheckName(args[0]); err != nil {
				return usageError{err}
			}
		}
		c, err := remote.dial(cmd)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(c, args)
	}
	return cmd
}

func (r *remoteFlags) dial(cmd *cobra.Command) (*call, error) {
	token, err := readSecret("RINGWARD_TOKEN", r.tokenFile)
	if err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	config := admin.Config{Endpoints: r.servers, Token: strings.TrimSpace(token), NoDiscovery: r.noDiscovery}
	if r.caFile != "" {
		roots, err := readAuthorities(r.caFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}
		config.HTTPClient = &http.Client{Transport: transport}
	}
	adminClient, err := admin.New(config)
	if err != nil {
		return nil, usagef("--server: %w", err)
	}
	return &call{Client: adminClient, config: config, cmd: cmd, json: r.json}, nil
}
