package ringstore

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/version"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/raft/v3"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/addrtest"
)

// HandOver gives raft's leadership to another member.
func (s *Store) HandOver(ctx context.Context) { s.cluster.handOver(ctx) }

// Mute drops all of raft's messages to and from this member.
func (s *Store) Mute() { s.cluster.etcd().PauseSending() }

func TestVerdicts(t *testing.T) {
	// A letter is a member: a voter that is up or down, one that is up with a problem, or a learner.
	kinds := map[rune]wire.ClusterMember{
		'u': {Role: wire.Voter, Up: true},
		'd': {Role: wire.Voter, Problem: "down"},
		'p': {Role: wire.Voter, Up: true, Problem: "full"},
		'l': {Role: wire.Learner, Up: true, Problem: "catching up"},
	}
	for _, c := range []struct {
		members string
		state   wire.ClusterState
		canLose int
	}{
		{"uuu", wire.ClusterOK, 1},
		{"uuuu", wire.ClusterOK, 1},
		{"uuuuu", wire.ClusterOK, 2},
		{"uuuud", wire.ClusterDegraded, 1},
		{"uup", wire.ClusterDegraded, 1},
		{"uud", wire.ClusterDegraded, 0},
		{"uul", wire.ClusterDegraded, 0},
		{"uu", wire.ClusterDegraded, 0},
		{"u", wire.ClusterDegraded, 0},
		{"udl", wire.ClusterUnavailable, 0},
		{"uudd", wire.ClusterUnavailable, 0},
	} {
		var members []wire.ClusterMember
		for _, letter := range c.members {
			members = append(members, kinds[letter])
		}
		view := judgeMembers(members, false)
		assert.Equal(t, c.state, view.State, c.members)
		assert.Equal(t, c.canLose, view.CanLose, c.members)
		assert.Equal(t, wire.ClusterUnavailable, judgeMembers(members, true).State, c.members)
	}
}

func openOnlyMember(t *testing.T) *Store {
	config := Config{DataDir: t.TempDir()}
	s, err := Open(t.Context(), config)
	require.NoError(t, err)
	s.Close()
	config.Cluster.Peer = addrtest.Free(t)
	s, err = Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func TestOneMember(t *testing.T) {
	t.Parallel()
	s := openOnlyMember(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	t.Run("a proposal that a lost leader swallowed is sent again", func(t *testing.T) {
		var attempts atomic.Int32
		reply, err := s.propose(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			switch attempts.Add(1) {
			case 1:
				s.beginEra()
				<-ctx.Done()
				return nil, ctx.Err()
			case 2:
				return nil, raft.ErrProposalDropped
			}
			return &clientv3.TxnResponse{Succeeded: true}, nil
		})
		require.NoError(t, err)
		require.True(t, reply.Succeeded)
	})

	t.Run("a proposal that was committed after all is not called stale", func(t *testing.T) {
		var attempts atomic.Int32
		reply, err := s.propose(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			first := attempts.Add(1) == 1
			if first {
				s.beginEra()
				<-ctx.Done()
			}
			return &clientv3.TxnResponse{Succeeded: first}, nil
		})
		require.NoError(t, err)
		require.True(t, reply.Succeeded)
		require.EqualValues(t, 2, attempts.Load())
	})

	post := func(t *testing.T, adjust func(*http.Request)) (status int, text string) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.Peer()+"/raft", strings.NewReader(""))
		require.NoError(t, err)
		request.Header.Set("X-Server-From", "1")
		request.Header.Set("X-Server-Version", version.Version)
		request.Header.Set("X-Min-Cluster-Version", version.MinClusterVersion)
		request.Header.Set("X-Etcd-Cluster-ID", s.cluster.etcd().Cluster().ID().String())
		adjust(request)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body) // etcd breaks the connection after some refusals
		return reply.StatusCode, string(body)
	}

	t.Run("the peer port refuses browsers", func(t *testing.T) {
		_, text := post(t, func(r *http.Request) { r.Host = "rebound.test" })
		require.Contains(t, text, "this is the peer port")
		_, text = post(t, func(r *http.Request) { r.Header.Set("Origin", "http://page.test") })
		require.Contains(t, text, "this is the peer port")
	})

	t.Run("a message for another member removes nobody", func(t *testing.T) {
		_, text := post(t, func(*http.Request) {})
		require.Contains(t, text, "alone in its cluster")
		require.NoError(t, s.AddMember(ctx, addrtest.Free(t)))
		status, text := post(t, func(*http.Request) {})
		require.Contains(t, text, "raft message")
		// A member that is behind may send one to a member's successor, and would stop on a 403.
		require.NotEqual(t, http.StatusForbidden, status)
	})
}

// logLines passes on each line that is logged, and drops those that nobody reads.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestTwoNamesForOneAddressAreNotTwoMembers(t *testing.T) {
	t.Parallel()
	s := openOnlyMember(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer reserved.Close()
	address := reserved.Addr().String()
	alias := "localhost:" + strconv.Itoa(int(netip.MustParseAddrPort(address).Port()))

	require.NoError(t, s.AddMember(ctx, alias))
	require.ErrorContains(t, s.AddMember(ctx, address), "run 'ringward cluster remove "+alias+"'")

	// A name may come to lead there after both were added.
	s.cluster.changing.Lock()
	err = s.cluster.addLearner(ctx, address)
	s.cluster.changing.Unlock()
	require.NoError(t, err)
	require.NoError(t, reserved.Close())
	addrtest.AwaitClosed(t, address)
	log, opened := make(logLines, 1), make(chan error)
	config := Config{DataDir: t.TempDir(), Log: slog.New(slog.NewTextHandler(log, nil)), Cluster: ClusterConfig{Peer: address, Seeds: []string{s.Peer()}}}
	go func() {
		joined, err := Open(ctx, config)
		if err == nil {
			joined.Close()
		}
		opened <- err
	}()
	select {
	case line := <-log:
		assert.Contains(t, line, "are one address")
	case <-ctx.Done():
	}
	assert.NoError(t, s.RemoveMember(ctx, alias))
	require.NoError(t, <-opened)
}
