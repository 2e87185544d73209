package memcached

import (
	"cmp"
	"errors"
	"sync"
	"time"
)

const (
	// placeholderFlags mark a placeholder, which clients see as a miss. The number is arbitrary.
	placeholderFlags     = 3519330281
	placeholderFlagsText = "3519330281"
	// placeholderSeconds is how long a placeholder stays if its proxy is killed.
	placeholderSeconds = 3
	// longestRelativeExpiry is 30 days. memcached takes a larger number for a Unix time.
	longestRelativeExpiry = 30 * 24 * 60 * 60
)

// move makes a key's owner fit to answer for it. It deletes a leftover there, and in
// cutover it brings the entry over from the old owner, the source.
//
// Any number of proxies may move one key at once, and any may stall at any step. The
// danger is a late copy that undoes a client's write or delete. So the copy is a
// compare-and-swap on a placeholder, which is put on the owner before the source is read.
// A client's command runs only once the source has lost the entry. If that was before
// the read, there is nothing to copy. If it was after, the command has replaced the
// placeholder, and the swap fails.
type move struct {
	key  []byte
	hash uint64
	to   *state
	// source is nil if there is only a leftover to look for.
	source *server
	err    error

	from *state
	// atOwner and atSource are what the two servers had when they were last asked.
	atOwner, atSource item
	// placeholder is the cas value of the placeholder, if there is one.
	placeholder uint64
	// isLost says that the source's entry cannot be moved, and is only deleted.
	isLost bool
}

// moveAll carries moves out together, with one round trip for each step. Each one that fails gets an err.
func (p *Proxy) moveAll(v *view, moves []*move) {
	err := p.awaitFences(v.Epoch())
	for _, m := range moves {
		m.err = err
		if err == nil && m.source != nil {
			m.from, m.err = m.source.stateIn(v)
			m.isLost = m.source.missed.has(m.key)
		}
	}
	steps := []func(*move, *round){(*move).look, (*move).reserve, (*move).read, (*move).store, (*move).deleteAtSource}
	for _, step := range steps {
		var r round
		for _, m := range moves {
			step(m, &r)
		}
		r.run()
	}
	// The commands for one key must keep their order, so they run or wait together.
	failures := map[string]error{}
	for _, m := range moves {
		if m.err != nil {
			failures[string(m.key)] = m.err
		}
	}
	for _, m := range moves {
		m.err = failures[string(m.key)]
	}
}

// keep returns a function that stores a reply in a field, and notes the move's first error.
func (m *move) keep(field *item) func(item, error) {
	return func(it item, err error) {
		*field = it
		m.err = cmp.Or(m.err, err)
	}
}

func (m *move) look(r *round) {
	if m.err != nil {
		return
	}
	r.add(m.to, m.keep(&m.atOwner), "mg %s f c u\r\n", m.key)
	if m.from != nil {
		r.add(m.from, m.keep(&m.atSource), "mg %s u\r\n", m.key)
	}
}

// reserve deletes what must not be on the owner, and puts a placeholder there if there is an entry to move.
func (m *move) reserve(r *round) {
	if m.err != nil {
		return
	}
	isLeftover := m.atOwner.found && m.atOwner.cas < m.to.leftoversBelow(m.hash)
	isAbandoned := m.atOwner.isPlaceholder() && !m.atSource.found
	if isLeftover || isAbandoned {
		r.add(m.to, m.keep(new(item)), "md %s C%d\r\n", m.key, m.atOwner.cas)
	}
	if m.atSource.found {
		r.add(m.to, m.giveUpEntryIfRefused, "ms %s 0 ME F%d T%d\r\n\r\n", m.key, uint32(placeholderFlags), placeholderSeconds)
		r.add(m.to, m.keep(&m.atOwner), "mg %s f c u\r\n", m.key)
	}
}

// giveUpEntryIfRefused is for an owner that has no room for the entry. That counts as an eviction.
func (m *move) giveUpEntryIfRefused(_ item, err error) {
	if errors.Is(err, errRefused) {
		m.isLost = true
	}
}

func (m *move) read(r *round) {
	if !m.atSource.found || !m.atOwner.isPlaceholder() {
		return
	}
	m.placeholder = m.atOwner.cas
	if m.err == nil {
		r.add(m.from, m.keep(&m.atSource), "mg %s f c t v u\r\n", m.key)
	}
}

// store swaps the entry in. It takes the placeholder away in any case, even after an error.
func (m *move) store(r *round) {
	if m.placeholder == 0 {
		return
	}
	entry := m.atSource
	isCurrent := entry.isEntry() && entry.secondsLeft != 0 && entry.cas >= m.from.leftoversBelow(m.hash)
	if m.err == nil && isCurrent && !m.isLost {
		r.add(m.to, m.giveUpEntryIfRefused, "ms %s %d C%d F%d T%d\r\n%s\r\n",
			m.key, len(entry.value), m.placeholder, entry.flags, expiryOf(entry), entry.value)
	} else {
		m.isLost = true
	}
	r.add(m.to, m.keep(new(item)), "md %s C%d\r\n", m.key, m.placeholder)
	r.add(m.to, m.keep(&m.atOwner), "mg %s f c u\r\n", m.key)
}

func expiryOf(entry item) int64 {
	if entry.secondsLeft > longestRelativeExpiry {
		return time.Now().Unix() + entry.secondsLeft
	}
	return max(entry.secondsLeft, 0)
}

func (m *move) deleteAtSource(r *round) {
	switch {
	case m.err != nil || !m.atSource.found:
	case m.atOwner.isEntry() || m.isLost:
		r.add(m.from, m.keep(new(item)), "md %s\r\n", m.key)
	default:
		m.err = errOutdated // the placeholder was taken away, so the entry may not have arrived
	}
}

// round is meta commands for any servers, which are sent together.
type round struct {
	calls    map[*state]*call
	receipts []receipt
}

type receipt struct {
	state  *state
	number int
	take   func(item, error)
}

// add adds a command. take gets its reply, with errOutdated if the server's record has changed.
func (r *round) add(st *state, take func(item, error), format string, args ...any) {
	if r.calls == nil {
		r.calls = map[*state]*call{}
	}
	if r.calls[st] == nil {
		r.calls[st] = &call{}
	}
	r.receipts = append(r.receipts, receipt{state: st, number: r.calls[st].addf(format, args...), take: take})
}

func (r *round) run() {
	var done sync.WaitGroup
	for st, c := range r.calls {
		st.link.send(c, &done)
	}
	done.Wait()
	for _, receipt := range r.receipts {
		c := r.calls[receipt.state]
		if c.err != nil {
			receipt.take(item{}, c.err)
			continue
		}
		it, err := parseMeta(c.reply(receipt.number))
		if !receipt.state.stillHeldAfter(c) {
			err = errOutdated
		}
		receipt.take(it, err)
	}
}
