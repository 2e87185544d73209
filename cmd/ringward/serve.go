package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/internal/server"
)

func serveCommand() *cobra.Command {
	var config server.Config
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a coordinator",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			s, err := server.Start(cmd.Context(), config)
			if err != nil {
				return err
			}
			config.Log.Info("serving", "url", s.URL())
			select {
			case <-cmd.Context().Done():
			case <-s.Stopped():
			}
			return s.Close()
		},
	}
	cmd.Flags().StringVar(&config.Listen, "listen", "127.0.0.1:7400", "address to serve on")
	cmd.Flags().StringVar(&config.Store.DataDir, "data-dir", "ringward-data", "where the embedded etcd keeps its data")
	cmd.Flags().StringSliceVar(&config.Store.Endpoints, "etcd", nil, "URLs of an external etcd cluster, instead of the embedded one")
	return cmd
}
