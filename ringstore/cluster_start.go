package ringstore

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"

	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// A cluster always begins with one member: a lone coordinator that is given a peer
// address, or a founder. Every other member is added as a learner under a new
// random id, and joins once. So a member that has lost its disk has no way to vote
// under its old id, and none to start a second cluster while one seed has data or
// does not answer.

const (
	// A member that hears nothing from its leader for between one and two times
	// electionTimeout calls an election. That must fit well into the 3 s which a
	// node with the default lease has left after a renewal that is lost.
	heartbeatEvery  = 50 * time.Millisecond
	electionTimeout = 600 * time.Millisecond
	// catchUpEntries is how far a member may fall behind before it is sent the whole database.
	catchUpEntries = 500

	lookEvery = 200 * time.Millisecond
	// sayWaitAfter keeps a start that goes well from logging its short waits, and
	// sayWaitEvery is how often one that does not says why.
	sayWaitAfter = time.Second
	sayWaitEvery = 30 * time.Second
)

// startMember makes the store one on a member of a cluster. It returns once that
// member votes and has a quorum, and says in the log what it waits for.
func (s *Store) startMember(ctx context.Context, config Config) (err error) {
	s.cluster, err = newCluster(s, config.Cluster)
	if err != nil {
		return err
	}
	c := s.cluster
	if err := c.prepareTLS(); err != nil {
		return err
	}
	s.embedded, err = lockDataDir(config)
	if err != nil {
		return err
	}
	if err := s.embedded.checkFiles(); err != nil {
		return err
	}
	if s.embedded.holdsNothing() {
		err = c.startEmpty(ctx)
	} else {
		err = c.startWithData(ctx)
	}
	if err != nil {
		return err
	}
	s.etcd = v3client.New(c.etcd().EtcdServer)
	c.tasks.Go(c.followRaftLeader)
	return c.becomeVoter(ctx)
}

func (c *cluster) startWithData(ctx context.Context) error {
	e := c.store.embedded
	record, err := e.readMembership()
	if err != nil {
		return err
	}
	if e.isMember() && len(record.Others) > 0 && record.PeerURL != c.url(c.Peer) {
		return fmt.Errorf("data directory %s belongs to the member at %s, not %s: start it with the --peer that it had, and with --peer-certs only if that says https. To move a member, add a new one and remove this one", e.dir, record.PeerURL, c.url(c.Peer))
	}
	if err := c.checkNotAnothersCopy(record); err != nil {
		return err
	}
	toAsk := c.withoutSelf(c.Seeds, record.Others)
	if !e.isMember() {
		record.Others = nil // a restore leaves those of the cluster that it replaced
	}
	c.record.Store(new(record))
	c.reach(stageStarting)
	// This comes first, so that of two that start at once, one finds the other.
	if err := c.listen(); err != nil {
		return err
	}

	for _, other := range c.askAll(ctx, toAsk) {
		if err := c.checkNotReplaced(other); err != nil {
			return err
		}
		if err := c.checkNoRival(ctx, other); err != nil {
			return err
		}
	}
	record.PeerURL = c.url(c.Peer)
	return c.launch(record, nil)
}

// startEmpty founds a cluster or joins one, as soon as it may.
func (c *cluster) startEmpty(ctx context.Context) error {
	if len(c.withoutSelf(c.Seeds)) == 0 {
		return fmt.Errorf("data directory %s is empty, so this member must look for its cluster: name the members with --cluster, or leave out --peer to run alone", c.store.embedded.dir)
	}
	if err := c.listen(); err != nil {
		return err
	}
	wait := c.newWait()
	for range every(ctx, lookEvery) {
		err := c.foundOrJoin(ctx)
		reason, mustWait := errors.AsType[waitReason](err)
		if !mustWait {
			return err
		}
		wait.say(string(reason))
	}
	return ctx.Err()
}

// waitReason says why a member without data cannot start yet, and what to do.
type waitReason string

func (r waitReason) Error() string { return string(r) }

func waitBecause(format string, args ...any) error { return waitReason(fmt.Sprintf(format, args...)) }

func (c *cluster) foundOrJoin(ctx context.Context) error {
	others := c.askAll(ctx, c.withoutSelf(c.Seeds))
	var noQuorum error
	for _, other := range others {
		if !other.hasData() {
			continue
		}
		if members, err := c.askMembers(ctx, other); err == nil {
			return c.join(ctx, members)
		}
		noQuorum = waitBecause("%s has a cluster's data but no quorum: start that cluster's other members. If most have lost their disks, see 'ringward cluster salvage --help'", other.address)
	}
	if noQuorum != nil {
		return noQuorum
	}
	if err := c.checkMayFound(others); err != nil {
		return err
	}
	c.log.Info("founding a cluster", "members", strings.Join(c.Seeds, ","))
	return c.launch(datadir.Membership{PeerURL: c.url(c.Peer), ToAdd: c.withoutSelf(c.Seeds)}, nil)
}

// checkMayFound lets the first of the seeds found a cluster, once each of them has
// said that it has no data. A majority would not do: two members that have lost
// their disks are one.
func (c *cluster) checkMayFound(others []answer) error {
	for _, other := range others {
		if other.err != nil {
			return waitBecause("%s does not answer, and may have the cluster's data: start it, since a new cluster needs all of --cluster (%v)", other.address, other.err)
		}
		if !slices.Equal(other.Seeds, c.Seeds) {
			return waitBecause("%s has --cluster %s: give all of a new cluster's members the same", other.address, strings.Join(other.Seeds, ","))
		}
	}
	switch {
	case !slices.Contains(c.Seeds, c.Peer):
		return waitBecause("no member in --cluster has data yet, and this one's --peer is not among them")
	case len(c.Seeds) < minFounders:
		return waitBecause("no member in --cluster has data, and a new cluster needs at least %d", minFounders)
	case c.Seeds[0] != c.Peer:
		return waitBecause("%s is to found the cluster: see its log", c.Seeds[0])
	}
	return nil
}

// join starts etcd as the learner that the cluster expects at this address.
func (c *cluster) join(ctx context.Context, members []*membership.Member) error {
	self := memberAt(members, c.Peer)
	if self == nil {
		return waitBecause("the cluster exists, and this member is not in it: run 'ringward cluster add %s'", c.Peer)
	}
	if hasJoined(self) {
		return waitBecause("this member has lost its data: %s", howToReplace(c.Peer))
	}
	addresses := addressesOf(members)
	if one, other, found := findAliases(ctx, addresses); found {
		return waitBecause("the members %s and %s are one address: take out the one that is not wanted, with 'ringward cluster remove'", one, other)
	}
	record := datadir.Membership{PeerURL: c.url(c.Peer), Others: c.withoutSelf(addresses)}
	c.log.Info("joining the cluster")
	err := c.launch(record, members)
	if err != nil && c.store.embedded.holdsNothing() {
		// The members may have changed meanwhile, or the quorum is gone.
		c.reach(stageEmpty)
		return errors.Join(waitBecause("cannot join: %v", err), c.store.embedded.clear())
	}
	return err
}

// hasJoined reports whether some process has run as this member. Each tells the cluster its name.
func hasJoined(m *membership.Member) bool { return m.Name != "" || !m.IsLearner }

func howToReplace(address string) string {
	return fmt.Sprintf("run 'ringward cluster remove %s' and 'ringward cluster add %[1]s', and it joins again by itself", address)
}

// launch starts etcd, and does not wait for it. toJoin is the cluster's members if this one is new to it.
func (c *cluster) launch(record datadir.Membership, toJoin []*membership.Member) error {
	e := c.store.embedded
	c.record.Store(&record)
	c.reach(stageStarting)
	// The leader may send another database, to which the last stop's checksum does not apply.
	progress := e.progress.Get()
	progress.Seal = datadir.Seal{}
	if err := e.progress.Set(progress); err != nil {
		return dataDirError(err)
	}
	if err := e.becomeMember(record); err != nil {
		return dataDirError(err)
	}
	if err := e.launch(c.etcdConfig(toJoin)); err != nil {
		return err
	}
	server := e.server.Server
	c.running.Store(&runningEtcd{EtcdServer: server, handler: etcdhttp.NewPeerHandler(server.Logger(), server)})
	return nil
}

func (c *cluster) etcdConfig(toJoin []*membership.Member) *etcd.Config {
	config := embeddedConfig(c.store.embedded.path(memberDir), c.log)
	config.Name = c.Peer
	scheme, _, _ := strings.Cut(c.url(c.Peer), ":")
	config.AdvertisePeerUrls = []url.URL{{Scheme: scheme, Host: c.Peer}}
	config.PeerTLSInfo = c.tlsInfo()
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	if toJoin != nil {
		var named []string
		for _, m := range toJoin {
			named = append(named, addressOf(m)+"="+m.PeerURLs[0])
		}
		config.InitialCluster = strings.Join(named, ",")
		config.ClusterState = etcd.ClusterStateFlagExisting
	}
	config.TickMs = uint(heartbeatEvery.Milliseconds())
	config.ElectionMs = uint(electionTimeout.Milliseconds())
	config.SnapshotCatchUpEntries = catchUpEntries
	config.MaxLearners = maxMembers - 1
	// etcd's own check counts a member as up while it is paused, and as down for its
	// first five seconds. checkMayRemove asks the members instead.
	config.StrictReconfigCheck = false
	return config
}

// becomeVoter returns once etcd has caught up with a quorum, and votes.
func (c *cluster) becomeVoter(ctx context.Context) error {
	server := c.etcd()
	caughtUp := func() bool { return isClosed(server.ReadyNotify()) }
	if err := c.await(ctx, caughtUp, "this member has yet to catch up with a quorum: a majority of the members must run, and reach each other"); err != nil {
		return err
	}
	e := c.store.embedded
	if err := e.noteStarted(); err != nil {
		return dataDirError(err)
	}
	e.serving = true
	if err := c.finishFounding(ctx); err != nil {
		return err
	}
	c.reach(stageCaughtUp)
	votes := func() bool {
		self := server.Cluster().Member(server.MemberID())
		return self != nil && !self.IsLearner
	}
	return c.await(ctx, votes, "this member has caught up, and the leader has yet to let it vote")
}

func (c *cluster) await(ctx context.Context, done func() bool, reason string) error {
	wait := c.newWait()
	for range every(ctx, heartbeatEvery) {
		if err := c.checkNotRemoved(); err != nil {
			return err
		}
		if done() {
			return nil
		}
		wait.say(reason)
	}
	return ctx.Err()
}

// finishFounding gives a cluster's first member its address, and adds the others
// that it was founded with. On any other member it only updates the record.
func (c *cluster) finishFounding(ctx context.Context) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	server := c.etcd()
	record := *c.record.Load()
	self := server.Cluster().Member(server.MemberID())
	if self != nil && self.PeerURLs[0] != record.PeerURL {
		self.PeerURLs = []string{record.PeerURL}
		if _, err := server.UpdateMember(ctx, *self); err != nil {
			return fmt.Errorf("giving this member its address: %w", err)
		}
	}
	for _, address := range record.ToAdd {
		if memberAt(server.Cluster().Members(), address) != nil {
			continue
		}
		if err := c.addLearner(ctx, address); err != nil {
			return fmt.Errorf("adding %s: %w", address, err)
		}
	}
	record.ToAdd = nil
	record.ClusterID = uint64(server.Cluster().ID())
	record.Others = c.otherMembers()
	return c.storeRecord(record)
}

// longWait logs why a start is taking long.
type longWait struct {
	*cluster
	began, saidAt time.Time
	said          string
}

func (c *cluster) newWait() *longWait { return &longWait{cluster: c, began: time.Now()} }

func (w *longWait) say(reason string) {
	pause := sayWaitEvery
	if reason != w.said {
		pause = sayWaitAfter
	}
	if time.Since(w.began) < sayWaitAfter || time.Since(w.saidAt) < pause {
		return
	}
	w.said = reason
	w.saidAt = time.Now()
	w.log.Warn("waiting to serve", "because", reason)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
