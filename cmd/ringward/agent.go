package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/server"
	"github.com/ringward/ringward/sidecar/agent"
)

const (
	watchdogName      = "agent-watchdog"
	peerTokenVariable = "RINGWARD_PEER_TOKEN"
)

// agentAccessFlags name the files with which agents trust each other.
type agentAccessFlags struct {
	certFile, keyFile, caFile, tokenFile string
}

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent RING --id ID --listen ADDR --app URL [-- COMMAND...]",
		Short: "Make an application in any language a member of a ring",
		Long: `Run beside an application, and make it a member of a shared or exclusive ring.
The agent routes requests to their owners, and calls the application over HTTP to
acquire and release partitions, and with --dir to keep records.

Given a COMMAND, it runs the application, restarts it, and kills it if it does not
let go in time. Off loopback it needs --tls-cert, --tls-key and a peer token.`,
		Example: `  ringward agent jobs --id a --listen 127.0.0.1:8001 --app http://127.0.0.1:9001 \
      -- python3 examples/python-worker/worker.py jobs.db
  ringward agent store --id a --listen 127.0.0.1:8001 --app http://127.0.0.1:9001 --dir a \
      -- node examples/node-store/store.js a.log`,
		Args: checkAgentArgs,
	}
	var config agent.Config
	var access agentAccessFlags
	flags := cmd.Flags()
	flags.StringVar(&config.Node.ID, "id", "", "this node's `ID`")
	flags.StringVar(&config.Listen, "listen", "", "`HOST:PORT` to serve callers and other agents on")
	flags.StringVar(&config.App, "app", "", "`URL` of the application, on loopback")
	flags.StringVar(&config.Node.Dir, "dir", "", "keep records in the application, and the node's identity in `DIR`")
	flags.StringVar(&config.Node.Zone, "zone", "", "`ZONE` to join with")
	flags.Float64Var(&config.Node.Weight, "weight", 1, "relative capacity `W` to join with")
	flags.BoolVar(&config.Node.AwaitJoin, "await-join", false, "wait to be added to the ring")
	flags.DurationVar(&config.CallTimeout, "call-timeout", agent.DefaultCallTimeout, "`DURATION` that the application may take over a request, a release or its storage")
	flags.DurationVar(&config.PingTimeout, "ping-timeout", 0, "`DURATION` without a good ping after which it counts as hung (default: lease_ttl)")
	flags.StringVar(&config.Advertise, "advertise", "", "`HOST:PORT` at which others reach --listen, if that is another")
	flags.StringVar(&config.Local, "local", "", "also serve callers on this loopback `HOST:PORT`, with no TLS or token")
	flags.StringVar(&access.certFile, "tls-cert", "", "`FILE` with the PEM certificate chain to serve https with")
	flags.StringVar(&access.keyFile, "tls-key", "", "`FILE` with that certificate's key")
	flags.StringVar(&access.caFile, "peer-ca-file", "", "`FILE` with the PEM certificates to trust for other agents")
	flags.StringVar(&access.tokenFile, "peer-token-file", "", "`FILE` with the agents' shared tokens, one a line, instead of $"+peerTokenVariable)
	logLevel := flags.String("log-level", "info", "least `LEVEL` to log: debug, info, warn or error")
	for _, name := range []string{"id", "listen", "app"} {
		_ = cmd.MarkFlagRequired(name) // the flags exist
	}
	return remoteCommand(cmd, func(c *call, args []string) error {
		weightInRange := config.Node.Weight > 0 && config.Node.Weight <= ring.MaxWeight
		if !weightInRange {
			return usagef("--weight must be above 0 and at most %d", ring.MaxWeight)
		}
		if flags.Changed("dir") && config.Node.Dir == "" {
			return usagef("--dir is empty: name a directory, or leave the flag out to keep no records")
		}
		logFormat := "text"
		if c.json {
			logFormat = "json"
		}
		log, err := newLog(c.notes(), logFormat, *logLevel)
		if err != nil {
			return err
		}
		config.Node.Logger = log
		if err := access.load(&config, log); err != nil {
			return err
		}
		return c.runAgent(config, args[0], args[1:])
	})
}

// checkAgentArgs leaves all after "--" to the application.
func checkAgentArgs(cmd *cobra.Command, args []string) error {
	dash := cmd.ArgsLenAtDash()
	if dash < 0 {
		return checkArgs(cmd, args)
	}
	if dash == len(args) {
		return errors.New("COMMAND is missing after --")
	}
	return checkArgs(cmd, args[:dash])
}

func (f agentAccessFlags) load(config *agent.Config, log *slog.Logger) error {
	if (f.certFile == "") != (f.keyFile == "") {
		return usagef("give both --tls-cert and --tls-key, or neither")
	}
	if f.certFile != "" {
		pair, err := server.LoadKeyPair(f.certFile, f.keyFile, log)
		if err != nil {
			return err
		}
		config.Certificate = pair.Current
	}
	tokens, err := readSecret(peerTokenVariable, f.tokenFile)
	if err != nil {
		return fmt.Errorf("--peer-token-file: %w", err)
	}
	config.PeerTokens = strings.Fields(tokens)
	if f.tokenFile != "" && len(config.PeerTokens) == 0 {
		return fmt.Errorf("--peer-token-file: %s has no token: make one with 'openssl rand -hex 32'", f.tokenFile)
	}
	if f.caFile != "" {
		config.PeerRoots, err = readAuthorities(f.caFile)
		if err != nil {
			return fmt.Errorf("--peer-ca-file: %w", err)
		}
	}
	return nil
}

func (c *call) runAgent(config agent.Config, name string, command []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config.Node.Ring = name
	config.Node.Endpoints, config.Node.Token, config.Node.HTTPClient = c.config.Endpoints, c.config.Token, c.config.HTTPClient
	config.Node.NoDiscovery = c.config.NoDiscovery
	config.Command = command
	config.Watchdog = []string{self, watchdogName}
	config.Env = slices.DeleteFunc(os.Environ(), isCredentialVariable)
	config.Stdout, config.Stderr = c.out(), c.notes()

	config.Node.Logger.Info("starting", "server", c.config.Endpoints)
	a, err := agent.Start(c.ctx(), config)
	if err != nil {
		return err
	}
	return a.Wait()
}

// isCredentialVariable reports what the agent keeps from its application.
func isCredentialVariable(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name == "RINGWARD_TOKEN" || name == "RINGWARD_TOKEN_FILE" || name == peerTokenVariable
}

// watchdogCommand is the process that an agent starts beside its application.
func watchdogCommand() *cobra.Command {
	return &cobra.Command{
		Use:    watchdogName,
		Hidden: true,
		Args:   checkArgs,
		RunE:   func(*cobra.Command, []string) error { return agent.Watch() },
	}
}
