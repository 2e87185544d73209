package ringstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// etcd's client spreads calls over all members that accept connections. One that
// is paused, or cut off from the others, would swallow its share of the calls. So
// the store asks each member on a connection of its own, and has the client leave
// out those that do not answer.

const chooseMembersEvery = 500 * time.Millisecond

var errMemberLeftOut = errors.New("an etcd member stopped answering")

// member is a connection to one member of an external etcd.
type member struct {
	endpoint string
	conn     *grpc.ClientConn
}

// dialMembers returns once some member answers.
func (s *Store) dialMembers(ctx context.Context, endpoints []string) error {
	for _, endpoint := range endpoints {
		conn, err := s.etcd.Dial(endpoint)
		if err != nil {
			return err
		}
		s.members = append(s.members, member{endpoint: endpoint, conn: conn})
	}
	deadline := time.Now().Add(callTimeout)
	for range every(ctx, probeEvery) {
		err := s.chooseMembers(ctx)
		if err == nil {
			return s.checkVersion(ctx)
		}
		if time.Now().After(deadline) {
			return err
		}
	}
	return ctx.Err()
}

func (s *Store) closeMembers() {
	for _, m := range s.members {
		_ = m.conn.Close()
	}
	s.members = nil
}

func (s *Store) chooseMembersRegularly(ctx context.Context) {
	for range every(ctx, chooseMembersEvery) {
		_ = s.chooseMembers(ctx) // the probe reports an outage
	}
}

// chooseMembers has the client use only members that are part of a quorum. If
// none is, the client uses all, and chooseMembers says why each has failed.
func (s *Store) chooseMembers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	errs := make([]error, len(s.members))
	var asking sync.WaitGroup
	for i, m := range s.members {
		asking.Go(func() { errs[i] = m.checkQuorum(ctx, s.prefix+formatKey) })
	}
	asking.Wait()

	noneAnswers := !slices.Contains(errs, nil)
	var chosen []string
	for i, m := range s.members {
		if errs[i] == nil || noneAnswers {
			chosen = append(chosen, m.endpoint)
		}
	}
	failures := errors.Join(errs...)
	s.useEndpoints(chosen, failures)
	if noneAnswers {
		return failures
	}
	return nil
}

// checkQuorum reads a key, which only a member that is part of a quorum can do.
func (m member) checkQuorum(ctx context.Context, key string) error {
	_, err := etcdserverpb.NewKVClient(m.conn).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(key)})
	// A member that refuses the user has answered. It is for other calls to say so.
	if err == nil || refusesUser(rpctypes.Error(err)) {
		return nil
	}
	return fmt.Errorf("%s: %s", m.endpoint, status.Convert(err).Message())
}

// useEndpoints also restarts all that may be waiting for a member that is left out.
func (s *Store) useEndpoints(chosen []string, whyNotAll error) {
	before := s.etcd.Endpoints()
	if slices.Equal(before, chosen) {
		return
	}
	s.etcd.SetEndpoints(chosen...)
	if s.login != nil {
		s.login.SetEndpoints(chosen...)
	}
	leftOut := func(endpoint string) bool { return !slices.Contains(chosen, endpoint) }
	if slices.ContainsFunc(before, leftOut) {
		s.log.Warn("leaving out etcd members that do not answer", "error", whyNotAll)
		s.restartWatch(errMemberLeftOut)
		s.renewals.closeAll()
		s.beginEra()
	}
}
