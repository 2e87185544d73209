package ringstore

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/raft/v3"
)

// A call that went to a member of etcd which is then lost gets no answer, and would
// wait for its timeout. That is longer than a node's lease has left. So calls start
// again as soon as the loss is known.

// electionPause is how soon a call is made again that etcd refused during an election.
const electionPause = 20 * time.Millisecond

// memberEra is a time in which calls go to the same members. Its context ends when
// a member of an external etcd is left out, or an embedded cluster has a new leader.
type memberEra struct {
	ctx context.Context
	end context.CancelFunc
}

func newMemberEra() *memberEra {
	ctx, end := context.WithCancel(context.Background())
	return &memberEra{ctx: ctx, end: end}
}

func (s *Store) beginEra() { s.memberEra.Swap(newMemberEra()).end() }

// restarting makes a call, and makes it again whenever its era ends first. The call
// must be harmless to make twice.
func restarting[T any](ctx context.Context, s *Store, call func(context.Context) (T, error)) (T, error) {
	for {
		attempt, abandon := context.WithCancel(ctx)
		stop := context.AfterFunc(s.memberEra.Load().ctx, abandon)
		result, err := outlastElection(attempt, s, call)
		eraEnded := !stop()
		abandon()
		if err == nil || !eraEnded || ctx.Err() != nil {
			return result, err
		}
	}
}

// outlastElection repeats a call for as long as an embedded cluster refuses it for want of a leader.
func outlastElection[T any](ctx context.Context, s *Store, call func(context.Context) (T, error)) (T, error) {
	for {
		result, err := call(ctx)
		if err == nil || s.cluster == nil || !refusedInElection(err) {
			return result, err
		}
		select {
		case <-time.After(electionPause):
		case <-ctx.Done():
			return result, err
		}
	}
}

// electionRefusals are the errors with which etcd has done nothing, since its leader is changing.
var electionRefusals = []error{rpctypes.ErrLeaderChanged, rpctypes.ErrNoLeader, rpctypes.ErrNotLeader, raft.ErrProposalDropped, lease.ErrNotPrimary}

// refusedInElection goes by the text, which is all that etcd's client keeps of some errors.
func refusedInElection(err error) bool {
	return slices.ContainsFunc(electionRefusals, func(known error) bool { return strings.Contains(err.Error(), known.Error()) })
}

// proposal is the outcome of one attempt at a transaction.
type proposal struct {
	reply *clientv3.TxnResponse
	err   error
}

func (p proposal) written() bool { return p.err == nil && p.reply.Succeeded }

// propose sends a transaction, and in a cluster sends it again to each new leader.
//
// Earlier attempts go on waiting meanwhile. One of them may be committed after all,
// and then fails the conditions of the next. The caller must not hear that
// nothing was written.
func (s *Store) propose(ctx context.Context, send func(context.Context) (*clientv3.TxnResponse, error)) (*clientv3.TxnResponse, error) {
	if s.cluster == nil {
		return send(ctx)
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	outcomes := make(chan proposal)
	attempt := func() {
		reply, err := outlastElection(ctx, s, send)
		outcomes <- proposal{reply, err}
	}
	era := s.memberEra.Load()
	go attempt()
	for others := 0; ; others++ {
		select {
		case <-era.ctx.Done():
			era = s.memberEra.Load()
			go func() {
				// After a read, all that the new leader took over from the old one has been answered.
				if _, err := s.get(ctx, formatKey); err != nil {
					outcomes <- proposal{err: err}
					return
				}
				attempt()
			}()
		case outcome := <-outcomes:
			abandon()
			for range others {
				if other := <-outcomes; other.written() {
					outcome = other
				}
			}
			return outcome.reply, outcome.err
		}
	}
}
