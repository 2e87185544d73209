package memcached

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ringward/ringward/ring"
)

const (
	recordFormat = 1
	// mostGains bounds a record on a server whose leftovers cannot be cleared.
	mostGains = 16
)

// Proxies keep these keys on each server, behind the prefix that ownKeysOf returns:
//
//	record        the server's record, as JSON
//	gate:EPOCH    how many writes of that epoch run on keys that are about to move
//	clear:CAS     a claim: some proxy is clearing leftovers
//	move:EPOCH    a claim: some proxy is moving entries away, or has done so
//	automove      the mode to restore once leftovers are cleared
func ownKeysOf(ringName string) string { return "ringward:proxy:" + ringName + ":" }

func (p *Proxy) recordKey() string { return p.ownKeys + "record" }

// record is what all proxies know of one server. It changes only by compare-and-swap.
type record struct {
	Format int    `json:"format"`
	UID    string `json:"uid"`
	// Takeover is the epoch in which a proxy first served the ring.
	Takeover uint64 `json:"takeover"`
	// Epoch is the newest in which a proxy has used the server, and Previous the one before.
	Epoch    uint64 `json:"epoch"`
	Previous uint64 `json:"previous"`
	// Gains are those whose leftovers are not cleared yet, oldest first.
	Gains []gain `json:"gains,omitempty"`

	// cas is the record's own cas value, or zero if the server has no record.
	cas uint64
}

// gain says that the server came to hold spans between two epochs; history.gained says which.
type gain struct {
	Since uint64 `json:"since"`
	Until uint64 `json:"until"`
	// Below tells leftovers from later entries. A server gives each write a higher cas
	// value than the last, so what is below that of the record which first had the gain
	// was written before. That record cannot know its own value, and has zero here.
	Below uint64 `json:"below,omitempty"`
}

// decodeRecord reads the server's reply to link.readRecord.
func decodeRecord(reply []byte) (record, error) {
	item, err := parseMeta(reply)
	if err != nil {
		return record{}, fmt.Errorf("the proxy needs memcached 1.6.10 or later: %w", err)
	}
	if !item.found {
		return record{}, nil
	}
	if item.cas == 0 {
		return record{}, errors.New("the proxy needs cas values: start memcached without -C")
	}
	rec := record{cas: item.cas}
	if err := json.Unmarshal(item.value, &rec); err != nil {
		return record{}, fmt.Errorf("the proxies' record is damaged, so restart this memcached: %w", err)
	}
	if rec.Format != recordFormat {
		return record{}, fmt.Errorf("the proxies' record has format %d, and this proxy reads only %d: upgrade it", rec.Format, recordFormat)
	}
	for i := range rec.Gains {
		if rec.Gains[i].Below == 0 {
			rec.Gains[i].Below = rec.cas
		}
	}
	return rec, nil
}

// withGain returns the record with one more gain. Making two gains one can only turn
// entries into leftovers, and never the other way.
func (rec record) withGain(g gain) record {
	rec.Gains = append(slices.Clone(rec.Gains), g)
	if len(rec.Gains) > mostGains {
		rec.Gains[1].Since = min(rec.Gains[0].Since, rec.Gains[1].Since)
		rec.Gains = rec.Gains[1:]
	}
	return rec
}

// swap stores a record in place of the one with a cas value, or of none. It
// returns false if another proxy was first.
func (p *Proxy) swap(l *link, cas uint64, rec record) (bool, error) {
	text, err := json.Marshal(rec)
	if err != nil {
		return false, err
	}
	condition := "ME" // add
	if cas != 0 {
		condition = fmt.Sprint("C", cas)
	}
	reply, err := l.ask("ms %s %d %s\r\n%s\r\n", p.recordKey(), len(text), condition, text)
	if err != nil {
		return false, err
	}
	result, err := parseMeta(reply)
	return result.found, err
}

// findTakeover returns the first epoch that any member's record knows of. If there is
// no record, this proxy is the first, and the entries that are there stay hits.
func (p *Proxy) findTakeover(r *ring.Ring) uint64 {
	nodes := r.Nodes()
	epochs := slices.Repeat([]uint64{r.Epoch()}, len(nodes)+1)
	var asking sync.WaitGroup
	for i, n := range nodes {
		asking.Go(func() {
			l, err := p.dialLink(n.Addr)
			if err != nil {
				return // its keeper reports that
			}
			defer l.close()
			rec, _, err := l.currentRecord()
			if err == nil && rec.UID == r.UID() {
				epochs[i] = rec.Takeover
			}
		})
	}
	asking.Wait()
	return slices.Min(epochs)
}
