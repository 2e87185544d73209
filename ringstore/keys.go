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
//	keyring/required            every coordinator must ask for credentials
//	keyring/begun               a credential has been stored at some time
//	keyring/credential/NAME     a credential, with its token's hash
//	live/~pulse                 written by every commit; its value is empty except in a restore
//	live/RING/head              the newest epoch's number, and the running transition
//	live/RING/last-change       the newest change's id
//	live/RING/open/ID           a change that has not ended
//	live/RING/abort/ID          who asked to abort it
//	live/RING/lease/NODE        a lease and its report, attached to an etcd lease
//	live/RING/grant/NODE        the same lease, until it has ended
//	live/RING/departed          former members
//	live/RING/repair            the latest repair that was asked for
//	log/RING/EPOCH              the delta that made the epoch
//	past/RING/checkpoint/^EPOCH a snapshot
//	past/RING/entry/^EPOCH      the epoch's line of history
//	past/RING/ended/^ID         a change that has ended
//	chunk/KEY/NONCE/N           part of a value too large for one request
//	staged/RING/NONCE           lists chunks that no commit has named yet
//	backups/series              the name that marks this store's automatic backups
//	deleted/RING                its leases may still be in use; attached to an etcd lease
//	load/UID/REPORTER           a load report, attached to an etcd lease
//	coordinators/ID             a running coordinator, attached to an etcd lease
//	coordinators/~key           the key with which they all sign
//
// The mirror has one watch, on all from format to log/. ^N sorts newest first,
// since etcd must load a whole range to sort it any other way.
const (
	formatKey       = "format"
	leaderKey       = "leader"
	backupSeriesKey = backupArea + "series"
	// lastCommitKey's revision says how far the mirror must have come to be current.
	lastCommitKey = liveArea + "~pulse"

	// An area is the first part of a key.
	liveArea    = "live/"
	logArea     = "log/"
	pastArea    = "past/"
	chunkArea   = "chunk/"
	stagedArea  = "staged/"
	deletedArea = "deleted/"
	backupArea  = "backups/"

	registryArea  = "coordinators/"
	signingKeyKey = registryArea + "~key"

	// A leaf is the part of a live key that follows the ring's name.
	headLeaf       = "head"
	lastChangeLeaf = "last-change"
	openLeaf       = "open"
	abortLeaf      = "abort"
	leaseLeaf      = "lease"
	grantLeaf      = "grant"
	departedLeaf   = "departed"
	repairLeaf     = "repair"
)

// numberDigits is the length of the number that ends a key of a series.
const numberDigits = 20

// series is the keys that are one prefix and a number, such as a ring's deltas.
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

// number is the reverse of key.
func (s series) number(key []byte) uint64 {
	n, _ := strconv.ParseUint(string(key[max(len(key)-numberDigits, 0):]), 10, 64)
	if s.newestFirst {
		return math.MaxUint64 - n
	}
	return n
}

// has reports whether a key is one of the series, and not just one with its prefix.
func (s series) has(key string) bool {
	number, found := strings.CutPrefix(key, s.prefix)
	return found && isNumber(number)
}

func (s series) end() string { return prefixEnd(s.prefix) }

// prefixEnd returns the first key after all that have a prefix.
func prefixEnd(prefix string) string { return clientv3.GetPrefixRangeEnd(prefix) }

// keyAfter returns the first key after one.
func keyAfter(key string) string { return key + "\x00" }

func liveKey(ring, leaf string) string { return liveArea + ring + "/" + leaf }
func leaseKey(ring, node string) string {
	return liveKey(ring, leaseLeaf+"/"+url.PathEscape(node))
}

func grantKey(ring, node string) string {
	return liveKey(ring, grantLeaf+"/"+url.PathEscape(node))
}

func openChanges(ring string) series  { return series{prefix: liveKey(ring, openLeaf+"/")} }
func aborts(ring string) series       { return series{prefix: liveKey(ring, abortLeaf+"/")} }
func deltas(ring string) series       { return series{prefix: logArea + ring + "/"} }
func checkpoints(ring string) series  { return pastSeries(ring, "checkpoint") }
func entries(ring string) series      { return pastSeries(ring, "entry") }
func endedChanges(ring string) series { return pastSeries(ring, "ended") }

func pastSeries(ring, kind string) series {
	return series{prefix: pastArea + ring + "/" + kind + "/", newestFirst: true}
}

func (s *Store) withoutPrefix(key []byte) string { return string(key[len(s.prefix):]) }

// parsedKey is a key taken apart. live/a/lease/n1 has the area "live/", the ring
// "a", the leaf "lease" and the rest "n1".
type parsedKey struct{ area, ring, leaf, rest string }

func (s *Store) parse(key []byte) parsedKey {
	area, rest, _ := strings.Cut(s.withoutPrefix(key), "/")
	ring, rest, _ := strings.Cut(rest, "/")
	leaf, rest, _ := strings.Cut(rest, "/")
	return parsedKey{area: area + "/", ring: ring, leaf: leaf, rest: rest}
}

// mirrored reports whether a key is one of a ring's under live/ or log/, as listed
// above. Any other key there was written by someone else, and is ignored.
func (k parsedKey) mirrored() bool {
	if k.ring == "" || !utf8.ValidString(k.ring) {
		return false
	}
	if k.area == logArea {
		return isNumber(k.leaf) && k.rest == ""
	}
	if k.area != liveArea {
		return false // the watch also covers keys such as the leader's, and load reports
	}
	switch k.leaf {
	case headLeaf, lastChangeLeaf, repairLeaf, departedLeaf:
		return k.rest == ""
	case openLeaf, abortLeaf:
		return isNumber(k.rest)
	case leaseLeaf, grantLeaf:
		return k.rest != ""
	}
	return false
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 64)
	return err == nil && len(text) == numberDigits
}
