package ringstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"golang.org/x/sync/singleflight"

	"github.com/ringward/ringward/ringstore/internal/datadir"
	"github.com/ringward/ringward/ringstore/peercert"
)

// In a cluster, each coordinator embeds one member of an etcd, and talks to no
// other etcd than its own. The members talk to each other on their peer ports.
//
//	cluster_dir.go     what a member's data directory holds
//	cluster_start.go   founding a cluster, joining one, and starting again
//	cluster_rival.go   keeping the only member of a cluster from running beside another cluster
//	cluster_alias.go   two names for one address
//	cluster_port.go    what the peer port serves, and to whom
//	cluster_status.go  what members ask of each other twice a second
//	cluster_change.go  adding, promoting and removing members
//	cluster_lead.go    the coordinator that leads is the one whose member leads raft
//	cluster_view.go    the verdict on all that

// The sizes of a cluster.
const (
	// minFounders is the least that can outlive the loss of one.
	minFounders = 3
	maxMembers  = 7
)

// ClusterConfig makes the embedded etcd a member of a cluster. Addresses are HOST:PORT.
type ClusterConfig struct {
	// Peer is the address at which the others reach this member. It is empty for a lone coordinator.
	Peer string
	// Listen is the address to bind, if that is not Peer.
	Listen string
	// Seeds are where a member without data looks for its cluster. If none of them
	// has data either, they found one.
	Seeds []string
	// Certs may be empty only while every address is on loopback.
	Certs peercert.Dir
}

// cluster is this coordinator's part in a cluster.
type cluster struct {
	ClusterConfig
	store *Store
	log   *slog.Logger

	port        *http.Server
	client      *http.Client
	certificate atomic.Pointer[checkedCertificate]
	// running is nil until etcd has been started.
	running atomic.Pointer[runningEtcd]
	stage   atomic.Int32

	// changing is held while the members are changed, or their list is stored.
	changing sync.Mutex
	// record is what the data directory holds. It is replaced, never modified.
	record atomic.Pointer[datadir.Membership]

	polls singleflight.Group
	// lastPoll has what each member last answered.
	lastPoll atomic.Pointer[[]polledMember]
	// ownFull is why this member itself has no room, or empty.
	ownFull       atomic.Pointer[string]
	leaderChanges atomic.Int64

	// life ends when the store closes or the member cannot go on. Its cause says why.
	life  context.Context
	end   context.CancelCauseFunc
	tasks sync.WaitGroup
}

// runningEtcd is an etcd server with its handler for peers.
type runningEtcd struct {
	*etcdserver.EtcdServer
	handler http.Handler
}

func newCluster(s *Store, config ClusterConfig) (*cluster, error) {
	config, err := config.cleaned()
	if err != nil {
		return nil, err
	}
	c := &cluster{ClusterConfig: config, store: s, log: s.log}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.record.Store(new(datadir.Membership))
	c.lastPoll.Store(new([]polledMember))
	c.ownFull.Store(new(string))
	c.certificate.Store(new(checkedCertificate))
	return c, nil
}

// cleaned checks the config, and spells each address in the one way in which it is compared.
func (c ClusterConfig) cleaned() (_ ClusterConfig, err error) {
	c.Peer, err = c.cleanAddress(c.Peer)
	if err != nil {
		return c, fmt.Errorf("--peer: %w", err)
	}
	var seeds []string
	for _, given := range c.Seeds {
		seed, err := c.cleanAddress(given)
		if err != nil {
			return c, fmt.Errorf("--cluster: %w", err)
		}
		if slices.Contains(seeds, seed) {
			return c, fmt.Errorf("--cluster names %s twice", seed)
		}
		seeds = append(seeds, seed)
	}
	if len(seeds) > maxMembers {
		return c, fmt.Errorf("--cluster names %d members, and the limit is %d", len(seeds), maxMembers)
	}
	slices.Sort(seeds)
	c.Seeds = seeds
	return c, nil
}

var peerHostName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,252}$`)

func (c ClusterConfig) cleanAddress(given string) (string, error) {
	host, portText, splitErr := net.SplitHostPort(strings.ToLower(strings.TrimSpace(given)))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	ip := net.ParseIP(host)
	validHost := ip != nil || peerHostName.MatchString(host)
	if splitErr != nil || portErr != nil || port == 0 || !validHost {
		return "", fmt.Errorf("%.300q is not HOST:PORT, such as 10.0.0.1:7401", given)
	}
	if ip.IsUnspecified() {
		return "", fmt.Errorf("no member can be reached at %s: name its own address, and bind this one with --peer-listen", given)
	}
	if ip != nil {
		host = ip.String()
	}
	address := net.JoinHostPort(host, strconv.FormatUint(port, 10))
	if c.Certs == "" && host != "localhost" && !ip.IsLoopback() {
		return "", needsCerts(address)
	}
	return address, nil
}

func needsCerts(address string) error {
	return fmt.Errorf("%s is not on loopback, so the members need certificates: make them with 'ringward cluster certs DIR HOST...', and give each member its folder as --peer-certs", address)
}

// url returns the URL of a peer port.
func (c ClusterConfig) url(address string) string {
	if c.Certs == "" {
		return "http://" + address
	}
	return "https://" + address
}

// addressOf returns a member's peer address. Each has one URL.
func addressOf(m *membership.Member) string {
	_, address, _ := strings.Cut(m.PeerURLs[0], "://")
	return address
}

func addressesOf(members []*membership.Member) []string {
	addresses := make([]string, len(members))
	for i, m := range members {
		addresses[i] = addressOf(m)
	}
	return addresses
}

// memberAt returns nil if there is none.
func memberAt(members []*membership.Member, address string) *membership.Member {
	for _, m := range members {
		if addressOf(m) == address {
			return m
		}
	}
	return nil
}

// withoutSelf returns the distinct addresses in some lists, other than this member's.
func (c *cluster) withoutSelf(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(address string) bool { return address == c.Peer })
}

func (c *cluster) etcd() *runningEtcd { return c.running.Load() }

// leadsRaft may be out of date, as it is for a leader that was paused.
func (c *cluster) leadsRaft() bool { return c.etcd().Leader() == c.etcd().MemberID() }

// Failed is closed once this member of a cluster cannot go on, as when it has
// been removed. The store must then be closed.
func (s *Store) Failed() <-chan struct{} {
	if s.cluster == nil {
		return nil
	}
	return s.cluster.life.Done()
}

// Failure says why Failed was closed, or is nil.
func (s *Store) Failure() error {
	if s.cluster == nil || errors.Is(context.Cause(s.cluster.life), context.Canceled) {
		return nil
	}
	return context.Cause(s.cluster.life)
}

// close hands raft's leadership over, stops etcd, and closes the peer port.
func (c *cluster) close() {
	if c.reached(stageServing) && c.life.Err() == nil {
		c.handOver(c.life)
	}
	c.end(context.Canceled)
	c.tasks.Wait()
	if server := c.etcd(); server != nil {
		server.HardStop() // Stop might wait for seconds to hand over to a member that is paused
	}
	if c.port != nil {
		_ = c.port.Close()
		c.client.CloseIdleConnections()
	}
}
