// Package server puts a store, a coordinator and the API behind one listener,
// and takes them down in the right order. It never listens unprotected where
// other machines can reach it.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ringward/ringward/api"
	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/metrics"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ringstore"
)

// Config needs Listen, and a data directory or endpoints in Store. Unless Listen
// is loopback, it also needs CredentialsFile, and a certificate or BehindTLSProxy.
type Config struct {
	Listen            string
	CredentialsFile   string
	CertFile, KeyFile string
	BehindTLSProxy    bool
	// Patience is how long a peer may take over its handshake, over a request's
	// headers, and over reading each piece of a reply: 10 s by default.
	Patience time.Duration

	Store       ringstore.Config
	Coordinator coordinator.Config
	API         api.Config
	Log         *slog.Logger
	// Wrap, unless nil, stands between the listener and the API. Tests check replies with it.
	Wrap func(http.Handler) http.Handler
}

// Server is a running coordinator.
type Server struct {
	url         string
	store       *ringstore.Store
	coordinator *coordinator.Coordinator
	http        *http.Server
	hangUp      context.CancelFunc
	// tasks counts the connections too, each until its handler has returned.
	tasks   sync.WaitGroup
	stopped chan struct{}
	err     error
}

// Start returns once the server answers; ctx bounds only that wait.
func Start(ctx context.Context, config Config) (*Server, error) {
	config.Log, config.Patience = cmp.Or(config.Log, slog.New(slog.DiscardHandler)), cmp.Or(config.Patience, 10*time.Second)
	config.Store.Log, config.Coordinator.Log, config.API.Log = config.Log, config.Log, config.Log
	exposed, err := expose(config, config.Log)
	if err != nil {
		return nil, err
	}
	s := &Server{stopped: make(chan struct{})}
	if s.store, err = ringstore.Open(ctx, config.Store); err != nil {
		return nil, err
	}
	listener, err := s.listen(exposed, config.Patience)
	if err != nil {
		s.store.Close()
		return nil, err
	}
	m := metrics.New(config.API.Version)
	if exposed.keyPair != nil {
		m.FollowCertificate(exposed.keyPair.Current)
	}
	config.Coordinator.Committed = m.Committed
	s.coordinator = coordinator.Start(s.store, config.Coordinator)
	config.API.Metrics, config.API.Keyring, config.API.Public = m, exposed.keyring, exposed.keyPair != nil || config.BehindTLSProxy

	var requests context.Context
	requests, s.hangUp = context.WithCancel(context.Background())
	if exposed.keyring != nil {
		s.tasks.Go(func() { reload(requests, exposed.keyring) })
	}
	handler := api.New(s.coordinator, config.API)
	if config.Wrap != nil {
		handler = config.Wrap(handler)
	}
	s.http = &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnState:         s.count,
		ReadHeaderTimeout: config.Patience, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		DisableGeneralOptionsHandler: true, // it would read a body with no deadline
		ErrorLog:                     log.New(httpLog{config.Log}, "", 0),
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.err = err
		}
	}()
	return s, nil
}

func (s *Server) listen(e exposure, patience time.Duration) (net.Listener, error) {
	tcp, err := net.ListenTCP("tcp", e.addr)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	listener := impatientListener{tcp, patience}
	if e.keyPair == nil {
		s.url = "http://" + tcp.Addr().String()
		return listener, nil
	}
	s.url = "https://" + tcp.Addr().String()
	// Not HTTP/2: there, one stream that is not read stalls unseen by the listener's timeout.
	return tls.NewListener(listener, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return e.keyPair.Current(), nil },
	}), nil
}

func (s *Server) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.tasks.Add(1)
	case http.StateClosed, http.StateHijacked:
		s.tasks.Done()
	}
}

func reload(ctx context.Context, keyring *access.Keyring) {
	ticker := time.NewTicker(reloadEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			keyring.Reload()
		case <-ctx.Done():
			return
		}
	}
}

// httpLog takes net/http's own complaints, which can quote what a peer sent.
type httpLog struct{ log *slog.Logger }

func (h httpLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelWarn
	if strings.Contains(text, "TLS handshake error") {
		level = slog.LevelDebug // every TCP health probe makes one
	}
	h.log.Log(context.Background(), level, "connection failed", "error", text)
	return len(line), nil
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
	s.tasks.Wait() // an embedded etcd that is closed panics when it is read
	s.coordinator.Close()
	s.store.Close()
	return s.err
}
