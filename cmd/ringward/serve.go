package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/server"
)

func serveCommand() *cobra.Command {
	var config server.Config
	var logFormat, logLevel string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a coordinator",
		Long: `Run a coordinator.

On loopback it needs no set-up. On any other address it needs --credentials or
--first-token-file, and either --tls-cert with --tls-key, or --behind-tls-proxy.

To outlive the loss of a machine, run three, each with its own --peer and the same
--cluster. Off loopback or with credentials, they also need --peer-certs.`,
		Args: checkArgs,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:7400", "`HOST:PORT` to serve on")
	flags.StringVar(&config.CredentialsFile, "credentials", "", "ask callers for one of the credentials in this `FILE`")
	flags.StringVar(&config.FirstTokenFile, "first-token-file", "", "if no credential was ever stored, store an operator with the token in this `FILE`, which is written if need be")
	flags.StringVar(&config.CertFile, "tls-cert", "", "`FILE` with the PEM certificate chain to serve https with")
	flags.StringVar(&config.KeyFile, "tls-key", "", "`FILE` with that certificate's key")
	flags.BoolVar(&config.BehindTLSProxy, "behind-tls-proxy", false, "callers come through a proxy that provides TLS")
	flags.StringVar(&config.Advertise, "advertise", "", "`URL` at which the clients of other coordinators may call this one, or none (default from --listen)")
	store := addStoreFlags(cmd)
	addPeerFlags(flags, &store.store.Cluster)
	flags.BoolVar(&store.store.Compact, "etcd-compact", false, "compact that etcd's old revisions, which affects all its users")
	backups := addBackupFlags(cmd)
	flags.IntVar(&config.Coordinator.KeepEpochs, "keep-epochs", coordinator.KeepEpochs, "keep the newest `N` epochs and ended changes of each ring")
	flags.IntVar(&config.Coordinator.MaxWatchers, "max-watchers", coordinator.MaxWatchers, "serve at most `N` watch streams at once")
	flags.StringVar(&logFormat, "log-format", "text", "`FORMAT` of the log: text or json")
	flags.StringVar(&logLevel, "log-level", "info", "least `LEVEL` to log: debug, info, warn or error")
	allowEnvForAll(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if config.Coordinator.KeepEpochs < 1 || config.Coordinator.MaxWatchers < 1 {
			return usagef("--keep-epochs and --max-watchers must be at least 1")
		}
		if flags.Changed("credentials") && config.CredentialsFile == "" {
			return usagef("--credentials is empty: name a file, or leave the flag out to ask for no credential")
		}
		if err := checkPeerFlags(flags, store.store); err != nil {
			return err
		}
		if flags.Changed("first-token-file") && config.FirstTokenFile == "" {
			return usagef("--first-token-file is empty: name a file, or leave the flag out")
		}
		log, err := newLog(cmd.ErrOrStderr(), logFormat, logLevel)
		if err != nil {
			return err
		}
		config.Log = log
		config.Store, err = store.config(log)
		if err != nil {
			return err
		}
		config.Coordinator.Backups, err = backups.config(config.Store)
		if err != nil {
			return err
		}
		config.API.Version = currentVersion()
		return serve(cmd.Context(), config)
	}
	return cmd
}

// serve runs a coordinator until ctx ends, or it stops by itself.
func serve(ctx context.Context, config server.Config) error {
	// The garbage collector belongs to the whole process, so the server leaves it to its program.
	limiting, stopLimiting := context.WithCancel(ctx)
	var limiter sync.WaitGroup
	limiter.Go(func() { workqueue.LimitGarbage(limiting) })
	defer limiter.Wait()
	defer stopLimiting()

	s, err := server.Start(ctx, config)
	if errors.Is(err, context.Canceled) {
		return nil // a member may wait for its cluster for any time, and being stopped then is no failure
	}
	if err != nil {
		return err
	}
	config.Log.Info("serving", "url", s.URL(), "version", config.API.Version)
	select {
	case <-ctx.Done():
	case <-s.Stopped():
	}
	return s.Close()
}

func newLog(w io.Writer, format, level string) (*slog.Logger, error) {
	var least slog.Level
	if err := least.UnmarshalText([]byte(level)); err != nil {
		return nil, usagef("--log-level must be debug, info, warn or error, not %q", level)
	}
	options := &slog.HandlerOptions{Level: least}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(output.JSONWriter{Out: w}, options)), nil
	}
	return nil, usagef("--log-format must be text or json, not %q", format)
}
