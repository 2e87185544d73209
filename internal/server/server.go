// Package server puts a store, a coordinator and the API behind one listener,
// and takes them down in the right order. It has no rules of its own.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/ringward/ringward/api"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ringstore"
)

// Config needs Listen, and a data directory or endpoints in Store.
type Config struct {
	Listen      string
	Store       ringstore.Config
	Coordinator coordinator.Config
	API         api.Config
	Log         *slog.Logger
}

// Server is a running coordinator.
type Server struct {
	url         string
	store       *ringstore.Store
	coordinator *coordinator.Coordinator
	http        *http.Server
	hangUp      context.CancelFunc
	stopped     chan struct{}
	err         error
}

// Start returns once the server answers; ctx bounds only that wait.
func Start(ctx context.Context, config Config) (*Server, error) {
	log := cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.Store.Log, config.Coordinator.Log, config.API.Log = log, log, log
	store, err := ringstore.Open(ctx, config.Store)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
	if err != nil {
		store.Close()
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	s := &Server{url: "http://" + listener.Addr().String(), store: store, stopped: make(chan struct{})}
	s.coordinator = coordinator.Start(store, config.Coordinator)
	var requests context.Context
	requests, s.hangUp = context.WithCancel(context.Background())
	s.http = &http.Server{
		Handler:           api.New(s.coordinator, config.API),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.err = err
		}
	}()
	return s, nil
}

// URL returns where the server answers.
func (s *Server) URL() string { return s.url }

// Stopped is closed once the server no longer listens.
func (s *Server) Stopped() <-chan struct{} { return s.stopped }

// Close answers the requests that wait, ends the watch streams, resigns, and
// closes the store. It returns why the listener failed, if it did.
func (s *Server) Close() error {
	s.hangUp()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	<-s.stopped
	s.coordinator.Close()
	s.store.Close()
	return s.err
}
