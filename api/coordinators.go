package api

import (
	"context"
	"crypto/ed25519"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/refusal"
)

func (s *server) coordinatorRoutes() {
	handle(s, route{
		id: "list-coordinators", method: http.MethodGet, path: wire.CoordinatorsPath, role: access.Reader,
		summary: "List the coordinators that are running",
	}, s.listCoordinators)
	handle(s, route{
		id: "prove-coordinator", method: http.MethodGet, path: wire.ProofPath, role: access.Anyone,
		summary: "Show, before a token is sent, that this is one of the listed coordinators",
	}, s.prove)
}

func (s *server) listCoordinators(ctx context.Context, _ *struct{}) (*reply[wire.Coordinators], error) {
	registry, err := s.coordinator.Coordinators(ctx)
	if err != nil {
		return nil, err
	}
	list := wire.Coordinators{Coordinators: []wire.Coordinator{}, Key: publicKey(registry)}
	for _, c := range registry.Running {
		list.Coordinators = append(list.Coordinators, wire.Coordinator{
			URL: c.URL, Version: c.Version, Peer: c.Peer, Started: c.Started, Leader: c.Leader, Self: c.Self,
		})
	}
	return answer(list, nil)
}

func publicKey(registry *coordinator.Registry) []byte {
	if registry.Key == nil {
		return nil
	}
	return registry.Key.Public().(ed25519.PublicKey)
}

type proofInput struct {
	Nonce string `query:"nonce" required:"true" maxLength:"64" pattern:"^[A-Za-z0-9]+$" doc:"Random text that the caller has never used before."`
}

func (s *server) prove(_ context.Context, in *proofInput) (*reply[wire.Proof], error) {
	registry := s.coordinator.RecentCoordinators()
	self, _ := registry.Self()
	if self.URL == "" || registry.Key == nil {
		return nil, refusal.NotFound.Errorf("this coordinator advertises no URL to the clients of others")
	}
	return answer(wire.Proof{Signature: ed25519.Sign(registry.Key, wire.ProofText(self.URL, in.Nonce))}, nil)
}

// Clients are asked to spread over a time that grows with their number, so that
// about 500 a second connect anew.
const (
	leastSpread      = time.Second
	spreadPerWatcher = 2 * time.Millisecond
)

// notice returns a wire.Notice as text, or nothing while clients have no other coordinator to learn.
func (s *server) notice() string {
	registry := s.coordinator.RecentCoordinators()
	if len(registry.Running) < 2 {
		return ""
	}
	var urls []string
	for _, c := range registry.Running {
		if c.URL != "" {
			urls = append(urls, c.URL)
		}
	}
	urls = slices.Compact(urls)
	if self, _ := registry.Self(); self.URL == "" || len(urls) < 2 {
		return ""
	}
	return wire.Notice{
		Tag:    xxhash.Sum64(append(publicKey(registry), strings.Join(urls, " ")...)),
		Spread: leastSpread + time.Duration(s.coordinator.Watchers())*spreadPerWatcher,
	}.String()
}
