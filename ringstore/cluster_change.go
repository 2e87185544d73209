package ringstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/ringward/ringward/internal/refusal"
)

// The members are changed only by raft's leader, one change at a time. Two
// removals that are each safe could otherwise lose the quorum together.

const (
	changeTimeout    = 10 * time.Second
	changeRetryPause = 100 * time.Millisecond
)

var (
	errNotACluster = refusal.Conflict.Errorf("this coordinator is not a member of an embedded cluster: a lone one becomes the first member when it is restarted with --peer")
	errNotLeader   = errors.New("this member does not lead")
)

// memberChange has one of its fields set. Repeating it is harmless.
type memberChange struct {
	Add    string `json:"add,omitempty"`
	Remove uint64 `json:"remove,omitempty,string"`
}

// changeReply is the leader's refusal, or empty if the change is made.
type changeReply struct {
	Refusal string `json:"refusal,omitempty"`
}

// AddMember adds a learner, which votes once a process at that address has joined
// and caught up. It does nothing for an address that is a member's already, unless
// that member has lost its data.
func (s *Store) AddMember(ctx context.Context, peer string) error {
	if s.cluster == nil {
		return errNotACluster
	}
	address, err := s.cluster.cleanAddress(peer)
	if err != nil {
		return refusal.Invalid.Wrap(err)
	}
	if _, err := s.cluster.currentMembers(ctx); err != nil {
		return err
	}
	return s.cluster.askLeader(ctx, memberChange{Add: address})
}

// RemoveMember removes a member for good, unless the rest would have no quorum.
func (s *Store) RemoveMember(ctx context.Context, peer string) error {
	if s.cluster == nil {
		return errNotACluster
	}
	address, err := s.cluster.cleanAddress(peer)
	if err != nil {
		return refusal.Invalid.Wrap(err)
	}
	members, err := s.cluster.currentMembers(ctx)
	if err != nil {
		return err
	}
	m := memberAt(members, address)
	if m == nil {
		return refusal.NotFound.Errorf("no member has the peer address %s: 'ringward cluster list' shows them", address)
	}
	// If this member is the one, its requests end as it stops. The caller must still hear that it worked.
	return s.cluster.askLeader(context.WithoutCancel(ctx), memberChange{Remove: uint64(m.ID)})
}

// currentMembers returns the members as a quorum knows them.
func (c *cluster) currentMembers(ctx context.Context) ([]*membership.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	members, err := restarting(ctx, c.store, func(ctx context.Context) ([]*membership.Member, error) {
		return c.etcd().MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: true})
	})
	if err != nil {
		return nil, refusal.Unavailable.Errorf("this member has no quorum, and the members can be changed only with one: start those that are down, or see 'ringward cluster salvage --help' (%w)", err)
	}
	return members, nil
}

// askLeader has the leader make a change, and returns once this member knows of it.
func (c *cluster) askLeader(ctx context.Context, change memberChange) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	removesSelf := change.Remove == uint64(c.etcd().MemberID())
	for range every(ctx, changeRetryPause) {
		var reply changeReply
		reply, err = restarting(ctx, c.store, func(ctx context.Context) (changeReply, error) {
			leader := c.etcd().Cluster().Member(c.etcd().Leader())
			switch {
			case leader == nil:
				return changeReply{}, errNotLeader
			case c.leadsRaft():
				return c.makeChange(ctx, change)
			}
			return callPeer[changeReply](ctx, c, addressOf(leader), changePath, body)
		})
		switch {
		case removesSelf && c.checkNotRemoved() != nil:
			return nil
		case err != nil:
			continue
		case reply.Refusal != "":
			return refusal.Conflict.Errorf("%s", reply.Refusal)
		case !removesSelf:
			_, _ = c.currentMembers(ctx) // the change is made, even if this member is slow to learn of it
		}
		return nil
	}
	return refusal.Unavailable.Errorf("the cluster's leader did not answer; repeating the request is harmless (%w)", errors.Join(err, ctx.Err()))
}

func (c *cluster) serveChange(w http.ResponseWriter, r *http.Request) {
	var change memberChange
	if err := json.NewDecoder(io.LimitReader(r.Body, maxPeerJSON)).Decode(&change); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), changeTimeout)
	defer cancel()
	reply, err := c.makeChange(ctx, change)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// makeChange is the leader's part. After an error the change is worth asking for again.
func (c *cluster) makeChange(ctx context.Context, change memberChange) (changeReply, error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	if _, err := c.currentMembers(ctx); err != nil {
		return changeReply{}, err
	}
	if !c.reached(stageServing) || !c.leadsRaft() {
		return changeReply{}, errNotLeader
	}
	var err error
	if change.Add != "" {
		err = c.add(ctx, change.Add)
	} else {
		err = c.remove(ctx, types.ID(change.Remove))
	}
	if errors.Is(err, refusal.Conflict) {
		return changeReply{Refusal: err.Error()}, nil
	}
	return changeReply{}, err
}

// add needs no check of the quorum: a learner is not counted, and it is promoted
// only while it is up.
func (c *cluster) add(ctx context.Context, address string) error {
	if _, err := c.cleanAddress(address); err != nil {
		return refusal.Conflict.Wrap(err)
	}
	members := c.etcd().Cluster().Members()
	existing := memberAt(members, address)
	found := c.askAll(ctx, []string{address})[0]
	isEmpty := found.err == nil && !found.hasData()
	switch {
	case existing != nil && hasJoined(existing) && isEmpty:
		return refusal.Conflict.Errorf("%s is a member that has lost its data: %s", address, howToReplace(address))
	case existing != nil:
		return nil
	case len(members) >= maxMembers:
		return refusal.Conflict.Errorf("the cluster has %d members, which is the limit: remove one first", maxMembers)
	case found.hasData():
		return refusal.Conflict.Errorf("the coordinator at %s has data of its own: stop it, empty its data directory, and start it again", address)
	}
	if one, other, found := findAliases(ctx, append(addressesOf(members), address)); found {
		return refusal.Conflict.Errorf("%s and %s are one address, and only one of them can be a member: to give up %[1]s, run 'ringward cluster remove %[1]s'", one, other)
	}
	return c.addLearner(ctx, address)
}

// addLearner needs c.changing.
func (c *cluster) addLearner(ctx context.Context, address string) error {
	urls, err := types.NewURLs([]string{c.url(address)})
	if err != nil {
		return err
	}
	// This comes first, so that the directory never passes for a lone coordinator's while it is not.
	record := *c.record.Load()
	record.Others = c.withoutSelf(record.Others, []string{address})
	if err := c.storeRecord(record); err != nil {
		return err
	}
	if _, err := c.etcd().AddMember(ctx, *membership.NewMemberAsLearner("", urls, rand.Text(), nil)); err != nil {
		return err
	}
	c.log.Info("member added", "peer", address)
	return nil
}

func (c *cluster) remove(ctx context.Context, id types.ID) error {
	members := c.poll()
	i := slices.IndexFunc(members, func(m polledMember) bool { return m.ID == id })
	if i < 0 {
		return nil
	}
	if err := checkMayRemove(members, members[i]); err != nil {
		return err
	}
	if id == c.etcd().MemberID() {
		c.handOver(ctx)
		return errNotLeader
	}
	if _, err := c.etcd().RemoveMember(ctx, uint64(id)); err != nil {
		return err
	}
	c.log.Info("member removed", "peer", members[i].address)
	c.recordOthers()
	return nil
}

// checkMayRemove requires that a majority of the voters that remain is up.
func checkMayRemove(members []polledMember, leaving polledMember) error {
	rest := countVoters(slices.DeleteFunc(slices.Clone(members), func(m polledMember) bool { return m.ID == leaving.ID }))
	switch {
	case leaving.IsLearner:
		return nil
	case rest.all == 0:
		return refusal.Conflict.Errorf("%s is the only member that votes, and holds the data: add another first", leaving.address)
	case rest.spare() < 0:
		return refusal.Conflict.Errorf("without %s only %d of %d members would be up, which is no quorum: first start or remove those that are down", leaving.address, rest.up, rest.all)
	}
	return nil
}

// promote lets a learner vote. If that fails, the next poll tries again.
func (c *cluster) promote(learner polledMember) {
	if !c.changing.TryLock() {
		return
	}
	defer c.changing.Unlock()
	ctx, cancel := context.WithTimeout(c.life, probeTimeout)
	defer cancel()
	if _, err := c.etcd().PromoteMember(ctx, uint64(learner.ID)); err != nil {
		c.log.Debug("cannot promote a member yet", "peer", learner.address, "error", err)
		return
	}
	c.log.Info("member votes", "peer", learner.address)
}
