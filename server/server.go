// Package server puts a store, a coordinator and the API behind one listener,
// and takes them down in the right order. It never listens unprotected where
// other machines can reach it.
package server

import (
	"cmp"
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ringward/ringward/api"
	"github.com/ringward/ringward/api/metrics"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ringstore"
)

// Config needs Listen, and a data directory or endpoints in Store. Unless Listen
// is loopback, it also needs credentials, and a certificate or BehindTLSProxy.
type Config struct {
	Listen          string
	CredentialsFile string
	// FirstTokenFile has the token of the operator that a store without credentials is
	// given. It is written if it does not exist.
	FirstTokenFile    string
	CertFile, KeyFile string
	BehindTLSProxy    bool
	// Advertise is the URL at which the clients of other coordinators may call this one,
	// or AdvertiseNothing. By default it follows from Listen.
	Advertise string
	// PeerTimeout is how long a peer may take over its handshake, over a request's
	// headers, and over reading each piece of a reply: 10 s by default.
	PeerTimeout time.Duration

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
	// endRequests ends the context of every request, and so the streams and the waits.
	endRequests context.CancelFunc
	// tasks counts the connections too, each until its handler has returned.
	tasks    sync.WaitGroup
	stopped  chan struct{}
	serveErr error // set before stopped is closed
}

// Start returns once the server answers; ctx bounds only that wait.
func Start(ctx context.Context, config Config) (*Server, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.PeerTimeout = cmp.Or(config.PeerTimeout, 10*time.Second)
	config.Store.Log = config.Log
	config.Coordinator.Log = config.Log
	config.API.Log = config.Log

	if err := checkAdvertise(config); err != nil {
		return nil, err
	}
	front, err := loadFrontend(config)
	if err != nil {
		return nil, err
	}
	store, err := ringstore.Open(ctx, config.Store)
	if err != nil {
		return nil, err
	}
	if err := front.followStore(ctx, config, store); err != nil {
		store.Close()
		return nil, err
	}
	listener, url, err := front.listen(config.PeerTimeout)
	if err != nil {
		store.Close()
		return nil, err
	}

	config.API.Keyring = front.keyring
	config.API.Public = front.keyPair != nil || config.BehindTLSProxy
	config.API.Metrics = metrics.New(config.API.Version)
	if front.keyPair != nil {
		config.API.Metrics.FollowCertificate(front.keyPair.Current)
	}
	config.Coordinator.Committed = config.API.Metrics.Committed
	s := &Server{url: url, store: store, coordinator: coordinator.Start(store, config.Coordinator), stopped: make(chan struct{})}
	s.serve(listener, config, front.registration(config, listener.Addr(), store.Peer()))
	return s, nil
}

// serve answers requests in the background, until Close.
func (s *Server) serve(listener net.Listener, config Config, self ringstore.Registration) {
	requests, endRequests := context.WithCancel(context.Background())
	s.endRequests = endRequests
	s.tasks.Go(s.store.Register(requests, self))
	if config.CredentialsFile != "" {
		s.tasks.Go(func() { repeat(requests, config.API.Keyring.Reload) })
	}
	if config.API.Keyring.AlwaysAsks() && !s.store.OnlyWriter() {
		s.tasks.Go(func() { repeat(requests, func() { closeOthers(requests, config.Log, s.store) }) })
	}
	handler := api.New(s.coordinator, config.API)
	if config.Wrap != nil {
		handler = config.Wrap(handler)
	}
	s.http = &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnState:         s.countConnection,
		ReadHeaderTimeout: config.PeerTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(httpLog{config.Log}, "", 0),
		// net/http's handler of OPTIONS * would read a body with no deadline.
		DisableGeneralOptionsHandler: true,
	}
	s.tasks.Go(func() {
		select {
		case <-s.store.Failed():
			_ = listener.Close()
		case <-requests.Done():
		}
	})
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.serveErr = err
		}
	}()
}

func (s *Server) countConnection(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.tasks.Add(1)
	case http.StateClosed, http.StateHijacked:
		s.tasks.Done()
	}
}

// httpLog takes net/http's own complaints, which can quote what a peer sent.
type httpLog struct{ log *slog.Logger }

func (h httpLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	level := slog.LevelWarn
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
// closes the store. It returns why the store or the listener failed, if one did.
func (s *Server) Close() error {
	s.endRequests()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := s.http.Shutdown(ctx); err != nil {
		_ = s.http.Close()
	}
	<-s.stopped
	s.tasks.Wait() // an embedded etcd that is closed panics when it is read
	s.coordinator.Close()
	s.store.Close()
	return cmp.Or(s.store.Failure(), s.serveErr)
}
