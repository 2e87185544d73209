package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/ringward/ringward/api/wire"
)

// A Caller learns only when a coordinator's notice says that there is something to
// learn. So it has no timer and no lasting goroutine, and it asks nothing more of a
// lone coordinator, or of one that knows no list. trust.go says which URLs it takes.
//
// It spreads by rendezvous hashing: it ranks the coordinators by a hash with a seed of
// its own, and uses the first that works. When one comes or goes, only that one's share
// of the clients moves.

const (
	listTimeout  = 5 * time.Second
	maxListBytes = 1 << 20
	// maxSpread limits how long a notice can make a Caller wait.
	maxSpread = 2 * time.Minute
	// A Caller that is not at its first choice tries to get there again, ever less often.
	firstRetry = 5 * time.Second
	lastRetry  = 5 * time.Minute
	// maxStopped is how many learned URLs are kept although they are no longer listed.
	// Their coordinators may be restarting, and the only ones left when the next stops.
	maxStopped = 2
)

// ErrMoved is why a stream is ended when its Caller goes to another coordinator by choice.
var ErrMoved = errors.New("the client moves to another coordinator")

// discovery is what a Caller knows of the list of coordinators. The Caller's lock guards it.
type discovery struct {
	seed maphash.Seed
	// key verifies the learned coordinators. It is nil until a list has been taken.
	key []byte
	// listed has the endpoints that were running, given or learned, with the first choice first.
	listed []string

	running bool
	// tag is that of the last notice that was acted on.
	tag uint64
	// settledAt is an endpoint at which there is nothing to do until the tag changes.
	settledAt  string
	retryAt    time.Time
	retryPause time.Duration
}

// Notice takes a wire.Notice that an endpoint has sent with a good answer. It returns at once.
func (c *Caller) Notice(source, text string) {
	notice, ok := wire.ParseNotice(text)
	if !ok || c.transport == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	d := &c.discovery
	listChanged := notice.Tag != d.tag
	retryDue := source != d.settledAt && time.Now().After(d.retryAt)
	worthAsking := source == c.order[0] && (listChanged || retryDue)
	if !worthAsking || d.running || c.life.Err() != nil {
		return
	}
	isFirst := d.tag == 0
	if listChanged {
		d.retryPause = firstRetry
	}
	d.tag = notice.Tag
	d.running = true
	c.tasks.Go(func() {
		settledAt := c.discover(source, min(notice.Spread, maxSpread), isFirst)
		c.mu.Lock()
		defer c.mu.Unlock()
		d.running = false
		d.settledAt = settledAt
		d.retryAt = time.Now().Add(d.retryPause)
		d.retryPause = min(2*d.retryPause, lastRetry)
	})
}

// discover reads the list from source, and moves to the best coordinator that works.
// It returns the endpoint that the Caller should stay at, or nothing if it should try again.
func (c *Caller) discover(source string, spread time.Duration, isFirst bool) (settledAt string) {
	if !mayLearnFrom(c.transport, source) {
		return source
	}
	// All clients hear of a change together, so each waits a while of its own. A new
	// client reads the list before that, since it has nowhere else to go until it has.
	untilRead, untilMove := rand.N(spread+1), time.Duration(0)
	if isFirst {
		untilRead, untilMove = untilMove, untilRead
	}
	c.sleep(untilRead)
	// A client that only watches would otherwise keep a second connection open.
	list, err := c.readList(source, http.Header{"Connection": {"close"}})
	if err != nil {
		return ""
	}
	urls := learnable(c.transport, source, list)
	if len(urls) == 0 {
		return source
	}
	choices := c.adopt(urls, list.Key)
	c.sleep(untilMove)
	for _, choice := range choices {
		if choice == source {
			break
		}
		if c.servesUs(choice, list.Key) {
			c.move(source, choice)
			break
		}
	}
	return choices[0]
}

func (c *Caller) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.life.Done():
	}
}

func (c *Caller) readList(endpoint string, header http.Header) (list wire.Coordinators, err error) {
	ctx, cancel := context.WithTimeout(c.life, listTimeout)
	defer cancel()
	body, err := c.Open(ctx, endpoint, Request{Method: http.MethodGet, Path: wire.CoordinatorsPath, Header: header})
	if err != nil {
		return list, err
	}
	defer body.Close()
	err = readAtMost(body, maxListBytes, func(r io.Reader) error { return json.NewDecoder(r).Decode(&list) })
	return list, err
}

// servesUs reports whether a coordinator answers, is in touch with the same store, and takes the token.
func (c *Caller) servesUs(endpoint string, key []byte) bool {
	list, err := c.readList(endpoint, nil)
	return err == nil && bytes.Equal(list.Key, key)
}

// adopt puts the running coordinators among the endpoints, and returns them with the first choice first.
func (c *Caller) adopt(urls []string, key []byte) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := &c.discovery
	d.listed = c.choose(urls)
	sameKey := bytes.Equal(key, d.key)
	d.key = key

	before := c.learned
	c.learned = map[string]*http.Client{}
	keep := func(endpoint string) {
		c.learned[endpoint] = before[endpoint]
		delete(before, endpoint)
	}
	for _, endpoint := range d.listed {
		switch {
		case c.isGiven(endpoint):
		case sameKey && before[endpoint] != nil:
			keep(endpoint)
		default:
			c.learned[endpoint] = provenClient(c.transport, endpoint, key)
		}
	}
	room := min(len(c.learned)+maxStopped, maxLearned)
	for _, endpoint := range c.order { // the ones that stopped last come first
		if sameKey && before[endpoint] != nil && len(c.learned) < room {
			keep(endpoint)
		}
	}
	for _, dropped := range before {
		dropped.CloseIdleConnections()
	}

	c.order = slices.DeleteFunc(c.order, func(endpoint string) bool { return !c.isGiven(endpoint) && c.learned[endpoint] == nil })
	for _, endpoint := range d.listed {
		if !slices.Contains(c.order, endpoint) {
			c.order = append(c.order, endpoint)
		}
	}
	c.arrange(c.order[0])
	return d.listed
}

// choose ranks URLs, and keeps at most maxLearned. It spells those that were given as they were given.
func (c *Caller) choose(urls []string) (chosen []string) {
	rank := func(url string) uint64 { return maphash.String(c.discovery.seed, url) }
	slices.SortFunc(urls, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	for _, url := range urls[:min(len(urls), maxLearned)] {
		if i := slices.IndexFunc(c.given, func(given string) bool { return sameEndpoint(given, url) }); i >= 0 {
			url = c.given[i]
		}
		chosen = append(chosen, url)
	}
	return chosen
}

// arrange puts one endpoint first, and the others in the order in which to turn to them:
// those that run before those that do not, and given ones, which are known to be within
// reach, before learned ones. It needs the lock.
func (c *Caller) arrange(first string) {
	position := func(endpoint string) int {
		rank := slices.Index(c.discovery.listed, endpoint)
		switch {
		case endpoint == first:
			return 0
		case rank >= 0 && c.isGiven(endpoint):
			return 1 + rank
		case rank >= 0:
			return 1 + maxLearned + rank
		case c.isGiven(endpoint):
			return 1 + 2*maxLearned
		}
		return 2 + 2*maxLearned
	}
	slices.SortStableFunc(c.order, func(a, b string) int { return cmp.Compare(position(a), position(b)) })
}

// move goes to another coordinator by choice, unless a failure has moved the Caller meanwhile.
func (c *Caller) move(from, to string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.order[0] != from {
		return
	}
	c.arrange(to)
	if c.endStream != nil {
		c.endStream(ErrMoved)
	}
}

// Stream returns the endpoint for a stream that lasts, and a context that ends with
// ErrMoved if the Caller chooses another. A Caller has one such stream at a time.
func (c *Caller) Stream(ctx context.Context) (endpoint string, stream context.Context, end context.CancelCauseFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stream, c.endStream = context.WithCancelCause(ctx)
	return c.order[0], stream, c.endStream
}
