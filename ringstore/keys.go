package ringstore

import (
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The keys of format 1, under the store's prefix. Values are JSON.
//
//	format                      "1", or "restoring"
//	leader                      the leading coordinator, attached to an etcd lease
//	live/~pulse                 written by every commit; empty except by a restore
//	live/RING/head              the newest epoch's number, and the running transition
//	live/RING/last-change       the newest change's id
//	live/RING/open/ID           a change that has not ended
//	live/RING/abort/ID          who asked to abort it
//	live/RING/lease/NODE        a lease and its report, attached to an etcd lease
//	live/RING/grant/NODE        the same lease, until it has ended
//	live/RING/departed          former members
//	log/RING/EPOCH              the delta that made the epoch
//	past/RING/checkpoint/^EPOCH a snapshot
//	past/RING/entry/^EPOCH      the epoch's line of history
//	past/RING/ended/^ID         a change that has ended
//	chunk/KEY/NONCE/N           part of a value too large for one request
//	staged/RING/NONCE           lists chunks that no commit has named yet
//	deleted/RING                its leases may still be in use; attached to an etcd lease
//	load/UID/REPORTER           a load report, attached to an etcd lease
//
// The mirror has one watch, on all from format to log/. ^N sorts newest first,
// since etcd must load a whole range to sort it any other way.
const (
	formatKey   = "format"
	leaderKey   = "leader"
	liveArea    = "live/"
	logArea     = "log/"
	pastArea    = "past/"
	chunkArea   = "chunk/"
	stagedArea  = "staged/"
	deletedArea = "deleted/"
	pulseKey    = liveArea + "~pulse"
	headLeaf    = "head"
	lastLeaf    = "last-change"
	openLeaf    = "open"
	abortLeaf   = "abort"
	leaseLeaf   = "lease"
	grantLeaf   = "grant"
	departLeaf  = "departed"

	checkpointLeaf = "checkpoint"
)

// numberDigits is the length of the number that ends a key of a series.
const numberDigits = 20

// series is a run of keys that end in a number.
type series struct {
	prefix      string
	newestFirst bool
}

func (s series) key(n uint64) string {
	if s.newestFirst {
		n = math.MaxUint64 - n
	}
	return fmt.Sprintf("%s%0*d", s.prefix, numberDigits, n)
}

func (s series) number(key []byte) uint64 {
	n, _ := strconv.ParseUint(string(key[max(len(key)-numberDigits, 0):]), 10, 64)
	if s.newestFirst {
		return math.MaxUint64 - n
	}
	return n
}

func (s series) end() string { return after(s.prefix) }

func after(prefix string) string { return clientv3.GetPrefixRangeEnd(prefix) }

func liveKey(ring, leaf string) string { return liveArea + ring + "/" + leaf }
func leaseKey(ring, node string) string {
	return liveKey(ring, leaseLeaf+"/"+url.PathEscape(node))
}

func grantKey(ring, node string) string {
	return liveKey(ring, grantLeaf+"/"+url.PathEscape(node))
}

func opens(ring string) series  { return series{prefix: liveKey(ring, openLeaf+"/")} }
func aborts(ring string) series { return series{prefix: liveKey(ring, abortLeaf+"/")} }
func deltas(ring string) series { return series{prefix: logArea + ring + "/"} }
func checkpoints(ring string) series {
	return series{pastArea + ring + "/" + checkpointLeaf + "/", true}
}
func entries(ring string) series { return series{pastArea + ring + "/entry/", true} }
func endings(ring string) series { return series{pastArea + ring + "/ended/", true} }

// address is a watched key taken apart.
type address struct{ area, ring, leaf, rest string }

func (s *Store) parse(key []byte) address { return parseKey(string(key[len(s.prefix):])) }

// parseKey takes a key without the store's prefix.
func parseKey(key string) (a address) {
	area, rest, _ := strings.Cut(key, "/")
	a.area = area + "/"
	a.ring, rest, _ = strings.Cut(rest, "/")
	a.leaf, a.rest, _ = strings.Cut(rest, "/")
	return a
}

// mirrored reports whether a watched key is one of those listed above. Any other
// was put there by someone else, and is part of no ring.
func (a address) mirrored() bool {
	if a.ring == "" || !utf8.ValidString(a.ring) {
		return false
	}
	if a.area == logArea {
		return isNumber(a.leaf) && a.rest == ""
	}
	if a.area != liveArea {
		return false // the watch also covers whatever sorts between the two
	}
	switch a.leaf {
	case headLeaf, lastLeaf, departLeaf:
		return a.rest == ""
	case openLeaf, abortLeaf:
		return isNumber(a.rest)
	case leaseLeaf, grantLeaf:
		return a.rest != ""
	}
	return false
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 64)
	return err == nil && len(text) == numberDigits
}
