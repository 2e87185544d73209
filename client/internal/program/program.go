// Package program is the main function of a node's process, for the packages that
// offer one. It knows no protocol.
package program

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/ringward/ringward/client/node"
)

// Member is a node that is being served.
type Member struct {
	Addr  string
	Ready func(context.Context) error
	// Stopped is closed if the node stops by itself, as when its listener fails.
	Stopped <-chan struct{}
	Close   func() error
}

// Run starts a node, logs how that goes, and closes it when ctx ends or the process gets
// SIGINT or SIGTERM.
func Run(ctx context.Context, config node.Config, start func(context.Context) (Member, error)) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	log := cmp.Or(config.Logger, slog.Default()).With("node", config.ID)
	log.Info("starting", "server", config.Endpoints)
	member, err := start(ctx)
	if err != nil {
		return err
	}
	log.Info("serving", "addr", member.Addr)
	// A node that is no member goes on running: it has data to drop, and may be added.
	err = member.Ready(ctx)
	if err == nil {
		log.Info("ready")
	} else if ctx.Err() == nil {
		log.Warn("not a member", "error", err)
	}
	select {
	case <-ctx.Done():
	case <-member.Stopped:
	}
	stop() // a second signal kills the process
	return member.Close()
}
