package memcached

import (
	"errors"
	"time"

	"github.com/ringward/ringward/ring"
)

// These reach clients behind SERVER_ERROR.
var (
	errNoServers = errors.New("the ring has no servers")
	errDown      = errors.New("the key's server is marked as down")
	errNotReady  = errors.New("the key's server is not ready")
	errBehind    = errors.New("the ring has changed, and this proxy has not heard how from a coordinator")
	errIsolated  = errors.New("this proxy reaches neither a coordinator nor half of the servers")
	errInDoubt   = errors.New("the key moved during this command, which may or may not have taken effect")
	// errOutdated makes a command start again.
	errOutdated = errors.New("the ring kept changing during this command")
)

// view is an epoch with its members' servers. It is never modified.
type view struct {
	*ring.Ring
	members map[string]member // by id
	// sources are the servers from which entries are being moved.
	sources map[*server]bool
}

type member struct {
	server *server
	up     bool
	// number is below the number of members, and no other member has it.
	number int
}

// observe is called with each epoch.
func (p *Proxy) observe(r *ring.Ring) {
	p.history.remember(r)
	v := &view{Ring: r, members: map[string]member{}}
	p.mu.Lock()
	for number, n := range r.Nodes() {
		s := p.servers[n.Addr]
		if s == nil {
			s = p.startServer(n.Addr)
			p.servers[n.Addr] = s
		}
		v.members[n.ID] = member{server: s, up: n.Up, number: number}
	}
	v.sources = v.findSources()
	p.view.Store(v)
	for _, s := range p.servers {
		s.wake()
	}
	p.mu.Unlock()
	p.announce()
}

// includes reports whether a server belongs to a member.
func (v *view) includes(s *server) bool {
	for _, m := range v.members {
		if m.server == s {
			return true
		}
	}
	return false
}

// ownerOf returns the member that answers for a key.
func (v *view) ownerOf(route ring.Route) (member, error) {
	owner, found := route.Owner()
	if !found {
		return member{}, errNoServers
	}
	m := v.members[owner.ID]
	if !m.up {
		return m, errDown
	}
	return m, nil
}

// sourceOf returns the server from which a key's entry must be moved to its owner, or nil.
func (v *view) sourceOf(route ring.Route, owner member) *server {
	if v.Phase() != ring.Cutover || len(route.Old()) == 0 {
		return nil
	}
	old := v.members[route.Old()[0].ID]
	if !old.up || old.server == owner.server {
		return nil
	}
	return old.server
}

func (v *view) findSources() map[*server]bool {
	if v.Phase() != ring.Cutover {
		return nil
	}
	sources := map[*server]bool{}
	for rg := range v.All() {
		route := v.RouteOfHash(rg.First)
		owner, err := v.ownerOf(route)
		source := v.sourceOf(route, owner)
		if err == nil && source != nil {
			sources[source] = true
		}
	}
	return sources
}

// currentView returns the newest epoch, unless there is reason to doubt that it is.
func (p *Proxy) currentView() (*view, error) {
	if refusal := p.refusal.Load(); refusal != nil {
		return nil, *refusal
	}
	newest := p.newest.Load()
	v := p.view.Load()
	if v.Epoch() >= newest {
		return v, nil
	}
	if !p.await(func() bool { return p.view.Load().Epoch() >= newest }) {
		return nil, errBehind
	}
	return p.view.Load(), nil
}

// learnOf notes an epoch that a server's record shows.
func (p *Proxy) learnOf(epoch uint64) {
	p.mu.Lock()
	isNews := epoch > p.newest.Load()
	if isNews {
		p.newest.Store(epoch)
	}
	p.mu.Unlock()
	if isNews {
		p.client.Expect(epoch)
		p.announce()
	}
}

// watchContact refuses requests while the proxy is known to be behind, or has no way to find out.
func (p *Proxy) watchContact() {
	lastCurrent := time.Now()
	wasConnected := true
	for sleep(p.life, pollEvery) {
		v := p.view.Load()
		status := p.client.Status()
		if v.Epoch() >= p.newest.Load() {
			lastCurrent = time.Now()
		}
		if wasConnected && !status.Connected {
			p.log.Warn("out of touch with the coordinators", "epoch", v.Epoch(), "err", status.Err)
		}
		wasConnected = status.Connected

		var refusal *error
		switch {
		case time.Since(lastCurrent) > 2*p.config.Timeout:
			refusal = &errBehind
		case !status.Connected && 2*v.numReachable() < v.NumNodes():
			refusal = &errIsolated
		}
		before := p.refusal.Swap(refusal)
		switch refusal {
		case before:
		case nil:
			p.log.Info("serving again", "epoch", v.Epoch())
		default:
			p.log.Error("refusing all requests", "why", *refusal, "epoch", v.Epoch())
		}
	}
}

func (v *view) numReachable() (count int) {
	for _, m := range v.members {
		state := m.server.state.Load()
		if state != nil && state.err == nil {
			count++
		}
	}
	return count
}

// oldOwnersAreFenced reports whether every server that can be reached has an epoch in
// its record, and runs no write from an earlier one. Until then, a proxy that lags
// could still be answered by a key's old owner, so its new owner must not be used.
func (p *Proxy) oldOwnersAreFenced(epoch uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.servers {
		state := s.state.Load()
		if state == nil {
			return false
		}
		isFenced := state.record.Epoch >= epoch && state.gateIsClosed.Load()
		if state.err == nil && !isFenced {
			return false
		}
	}
	return true
}

func (p *Proxy) awaitFences(epoch uint64) error {
	if p.oldOwnersAreFenced(epoch) || p.await(func() bool { return p.oldOwnersAreFenced(epoch) }) {
		return nil
	}
	return errNotReady
}
