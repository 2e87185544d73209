package ringstore

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ringstore/internal/datadir"
)

const pollEvery = 500 * time.Millisecond

// stage is how far a member has started. Members of different versions compare these numbers.
type stage int32

const (
	stageEmpty    stage = 0 // it has no data, and looks for its cluster
	stageStarting stage = 1 // it has data, or is about to
	stageCaughtUp stage = 2 // its etcd has caught up with a quorum
	stageServing  stage = 3 // it votes, and its store is open
)

func (c *cluster) reach(s stage)        { c.stage.Store(int32(s)) }
func (c *cluster) reached(s stage) bool { return stage(c.stage.Load()) >= s }

// memberStatus is what a member says of itself to the others.
type memberStatus struct {
	Stage stage    `json:"stage"`
	Seeds []string `json:"seeds,omitempty"`
	// ClusterID and MemberID are etcd's, and zero until that has started.
	ClusterID uint64   `json:"cluster_id,string"`
	MemberID  uint64   `json:"member_id,string"`
	Replaces  []uint64 `json:"replaces,omitempty"`
	// Alone says that it knows of no other member.
	Alone bool `json:"alone,omitempty"`
	// StoreID is the coordinator's Store.id.
	StoreID    string `json:"store_id"`
	OutOfTouch bool   `json:"out_of_touch,omitempty"`
	// Full says why this member itself has no room.
	Full string `json:"full,omitempty"`
	// LongReads says that a compaction would break a read, such as a backup's.
	LongReads          bool      `json:"long_reads,omitempty"`
	CertificateExpires time.Time `json:"certificate_expires,omitzero"`
	CertificateError   string    `json:"certificate_error,omitempty"`
}

func (c *cluster) status() memberStatus {
	status := memberStatus{
		Stage:      stage(c.stage.Load()),
		Seeds:      c.Seeds,
		Replaces:   c.record.Load().Replaces,
		Alone:      c.record.Load().Alone(),
		StoreID:    c.store.id,
		OutOfTouch: c.store.Err() != nil,
		Full:       *c.ownFull.Load(),
		LongReads:  c.store.longReads.Load() > 0,
	}
	if server := c.etcd(); server != nil {
		status.ClusterID = uint64(server.Cluster().ID())
		status.MemberID = uint64(server.MemberID())
	}
	certificate := c.certificate.Load()
	status.CertificateExpires = certificate.expires
	if certificate.err != nil {
		status.CertificateError = certificate.err.Error()
	}
	return status
}

// answer is the status at an address, or why there is none.
type answer struct {
	memberStatus
	address string
	err     error
}

func (a answer) hasData() bool { return a.err == nil && a.Stage > stageEmpty }

// askAll asks each address for its status, and takes at most briefTimeout.
func (c *cluster) askAll(ctx context.Context, addresses []string) []answer {
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	answers := make([]answer, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		if address == c.Peer {
			answers[i] = answer{memberStatus: c.status(), address: address}
			continue
		}
		asking.Go(func() {
			status, err := callPeer[memberStatus](ctx, c, address, statusPath, nil)
			if withURL, ok := errors.AsType[*url.Error](err); ok {
				err = withURL.Err
			}
			answers[i] = answer{memberStatus: status, address: address, err: err}
		})
	}
	asking.Wait()
	return answers
}

// askMembers returns the members of another's cluster, if that has a quorum.
func (c *cluster) askMembers(ctx context.Context, other answer) ([]*membership.Member, error) {
	if other.Stage < stageCaughtUp {
		return nil, errors.New("it is starting") // a founder may have yet to add this member
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	members, err := callPeer[[]*membership.Member](ctx, c, other.address, membersPath, nil)
	if slices.ContainsFunc(members, func(m *membership.Member) bool { return m == nil || len(m.PeerURLs) == 0 }) {
		return nil, errors.New("it lists a member without an address")
	}
	return members, err
}

// polledMember is a member with what was found at its address.
type polledMember struct {
	*membership.Member
	answer
	// itself says that the answer came from this very member, and not from another process at its address.
	itself bool
}

// up reports whether the member does its part in the cluster.
func (m polledMember) up() bool {
	if m.IsLearner {
		return m.itself && m.Stage >= stageCaughtUp
	}
	return m.itself && m.Stage >= stageServing
}

// poll asks every member for its status, and returns them sorted by address.
func (c *cluster) poll() []polledMember {
	server := c.etcd()
	members := server.Cluster().Members()
	slices.SortFunc(members, func(a, b *membership.Member) int { return strings.Compare(addressOf(a), addressOf(b)) })
	polled := make([]polledMember, len(members))
	for i, found := range c.askAll(c.life, addressesOf(members)) {
		sameIDs := found.ClusterID == uint64(server.Cluster().ID()) && found.MemberID == uint64(members[i].ID)
		isOldCopy := found.Alone && found.address != c.Peer // from before the cluster grew
		polled[i] = polledMember{Member: members[i], answer: found, itself: sameIDs && !isOldCopy}
	}
	c.lastPoll.Store(&polled)
	return polled
}

// watchMembers acts on the members' statuses, until the cluster's life ends.
func (c *cluster) watchMembers() {
	wasUp := map[string]bool{}
	for range every(c.life, pollEvery) {
		c.checkCertificateAgain()
		c.store.embedded.noteWritten() // most writes are answered by other members
		for _, m := range c.poll() {
			if err := c.checkNotReplaced(m.answer); err != nil {
				c.end(err)
			}
			if c.life.Err() != nil {
				return
			}
			isUp := m.itself && m.Stage >= stageCaughtUp // or one that was just promoted would seem to go down
			before, known := wasUp[m.address]
			wasUp[m.address] = isUp
			if before && !isUp {
				c.log.Warn("member down", "peer", m.address, "problem", m.problem())
			} else if known && !before && isUp {
				c.log.Info("member up", "peer", m.address)
			}
			if m.IsLearner && m.up() && c.leadsRaft() {
				c.promote(m)
			}
		}
		if err := c.checkNotOutgrown(); err != nil {
			c.end(err)
		}
		if c.changing.TryLock() {
			c.recordOthers()
			c.changing.Unlock()
		}
	}
}

// checkNotReplaced stops a member once a backup has been restored in its cluster's place.
func (c *cluster) checkNotReplaced(other answer) error {
	replaced := other.Stage >= stageCaughtUp && slices.Contains(other.Replaces, c.record.Load().ClusterID)
	if replaced {
		return fmt.Errorf("a backup was restored at %s in place of this member's cluster: %s", other.address, c.howToJoinAgain())
	}
	return nil
}

// checkNotRemoved relies on etcd stopping by itself only when it learns of its removal.
func (c *cluster) checkNotRemoved() error {
	server := c.etcd()
	if isClosed(server.StoppingNotify()) || server.IsIDRemoved(uint64(server.MemberID())) {
		return fmt.Errorf("this member was removed from its cluster: %s", c.howToJoinAgain())
	}
	return nil
}

func (c *cluster) howToJoinAgain() string {
	return fmt.Sprintf("to join again, empty the data directory %s but for its backups, start this member, and run 'ringward cluster add %s'", c.store.embedded.dir, c.Peer)
}

// otherMembers returns their addresses.
func (c *cluster) otherMembers() []string {
	return c.withoutSelf(addressesOf(c.etcd().Cluster().Members()))
}

// recordOthers keeps the data directory's list of the other members current. It needs c.changing.
func (c *cluster) recordOthers() {
	record := *c.record.Load()
	others := c.otherMembers()
	if slices.Equal(record.Others, others) {
		return
	}
	record.Others = others
	if err := c.storeRecord(record); err != nil {
		c.log.Error("cannot note the cluster's members", "error", err)
	}
}

// storeRecord needs c.changing.
func (c *cluster) storeRecord(record datadir.Membership) error {
	if err := record.Write(c.store.embedded.path(memberDir)); err != nil {
		return dataDirError(err)
	}
	c.record.Store(&record)
	return nil
}

// whyFull takes why this member is full, and returns why any is. Each write goes to
// every member's disk, and etcd exits when one fails.
func (c *cluster) whyFull(own error) error {
	var ownText string
	if own != nil {
		ownText = own.Error()
	}
	c.ownFull.Store(&ownText)
	for _, m := range *c.lastPoll.Load() {
		why := m.Full
		if m.address == c.Peer {
			why = ownText
		}
		if m.itself && why != "" {
			return refusal.Full.Errorf("on member %s, %s", m.address, why)
		}
	}
	return own
}

// othersAreReading reports whether a compaction would break another member's long read.
func (c *cluster) othersAreReading() bool {
	return slices.ContainsFunc(*c.lastPoll.Load(), func(m polledMember) bool { return m.itself && m.LongReads })
}
