package main

import (
	"context"
	"io"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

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

On loopback it needs no set-up. On any other address it needs --credentials, and
either --tls-cert with --tls-key, or --behind-tls-proxy.`,
		Args: argsAsInUse,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:7400", "`HOST:PORT` to serve on")
	flags.StringVar(&config.CredentialsFile, "credentials", "", "ask callers for one of the credentials in this `FILE`")
	flags.StringVar(&config.CertFile, "tls-cert", "", "`FILE` with the PEM certificate chain to serve https with")
	flags.StringVar(&config.KeyFile, "tls-key", "", "`FILE` with that certificate's key")
	flags.BoolVar(&config.BehindTLSProxy, "behind-tls-proxy", false, "callers come through a proxy that provides TLS")
	store := withStore(cmd)
	flags.BoolVar(&store.store.Compact, "etcd-compact", false, "compact that etcd's old revisions, which affects all its users")
	flags.IntVar(&config.Coordinator.KeepEpochs, "keep-epochs", coordinator.KeepEpochs, "keep the newest `N` epochs and ended changes of each ring")
	flags.IntVar(&config.Coordinator.MaxWatchers, "max-watchers", coordinator.MaxWatchers, "serve at most `N` watch streams at once")
	flags.StringVar(&logFormat, "log-format", "text", "`FORMAT` of the log: text or json")
	flags.StringVar(&logLevel, "log-level", "info", "least `LEVEL` to log: debug, info, warn or error")
	withEnv(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if config.Coordinator.KeepEpochs < 1 || config.Coordinator.MaxWatchers < 1 {
			return usagef("--keep-epochs and --max-watchers must be at least 1")
		}
		if flags.Changed("credentials") && config.CredentialsFile == "" {
			return usagef("--credentials is empty: name a file, or leave the flag out to ask for no credential")
		}
		if config.Log, err = newLog(cmd.ErrOrStderr(), logFormat, logLevel); err != nil {
			return err
		}
		if config.Store, err = store.config(config.Log); err != nil {
			return err
		}
		config.API.Version = currentVersion()
		ctx, stop := context.WithCancel(cmd.Context())
		var collecting sync.WaitGroup
		defer collecting.Wait()
		defer stop()
		collecting.Go(func() { workqueue.LimitGarbage(ctx) })
		s, err := server.Start(cmd.Context(), config)
		if err != nil {
			return err
		}
		config.Log.Info("serving", "url", s.URL(), "version", config.API.Version)
		select {
		case <-cmd.Context().Done():
		case <-s.Stopped():
		}
		return s.Close()
	}
	return cmd
}

func newLog(w io.Writer, format, level string) (*slog.Logger, error) {
	var least slog.Level
	if least.UnmarshalText([]byte(level)) != nil {
		return nil, usagef("--log-level must be debug, info, warn or error, not %q", level)
	}
	options := &slog.HandlerOptions{Level: least}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(plainJSONWriter{w}, options)), nil
	}
	return nil, usagef("--log-format must be text or json, not %q", format)
}

// plainJSONWriter takes whole records, as slog writes them.
type plainJSONWriter struct{ w io.Writer }

func (p plainJSONWriter) Write(record []byte) (int, error) {
	_, err := p.w.Write(plainJSON(record))
	return len(record), err
}
