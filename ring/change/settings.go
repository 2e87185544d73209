package change

import (
	"cmp"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

// Settings are a ring's settings as a request gives them. One that is omitted
// has its default on a new ring, and keeps its value on one that exists.
type Settings struct {
	Placement  ring.Placement `json:"placement,omitempty" enum:"balanced,tokens,nginx,ketama" doc:"Cannot change. Default balanced."`
	Partitions int            `json:"partitions,omitempty" minimum:"1" doc:"Cannot change. Default 16384."`
	VNodes     int            `json:"vnodes,omitempty" minimum:"1" doc:"Cannot change. Default 256."`
	Hash       ring.Hash      `json:"hash,omitempty" doc:"Cannot change. Default xxh64."`
	HashTag    *string        `json:"hash_tag,omitempty" doc:"Cannot change. Two characters, such as {}."`
	Handoff    ring.Handoff   `json:"handoff,omitempty" enum:"shared,exclusive,timed" doc:"Cannot change. Default shared."`
	Replicas   int            `json:"replicas,omitempty" minimum:"1" doc:"Default 1."`
	Tuning
}

// Tuning are the settings that can change without moving anything.
type Tuning struct {
	Overlap      *ring.Duration `json:"overlap,omitempty" doc:"How long transfer and cutover each last on a timed ring. Default 30s."`
	LeaseTTL     *ring.Duration `json:"lease_ttl,omitempty" doc:"Default 5s."`
	PhaseTimeout *ring.Duration `json:"phase_timeout,omitempty" doc:"Abort after this long without progress. Default 10m."`
	EvictAfter   *ring.Duration `json:"evict_after,omitempty" doc:"Remove a node that is down this long. Default 0s, which is off."`
	BalanceBy    ring.BalanceBy `json:"balance_by,omitempty" enum:"space,load" doc:"Default space."`
	Pacing
}

// Onto returns s with the stated settings set. The pace is no part of s.
func (t Tuning) Onto(s ring.Settings) ring.Settings {
	setIfGiven(&s.Overlap, t.Overlap)
	setIfGiven(&s.LeaseTTL, t.LeaseTTL)
	setIfGiven(&s.PhaseTimeout, t.PhaseTimeout)
	setIfGiven(&s.EvictAfter, t.EvictAfter)
	s.BalanceBy = cmp.Or(t.BalanceBy, s.BalanceBy)
	return s
}

// Onto returns s with the stated settings set.
func (c Settings) Onto(s ring.Settings) ring.Settings {
	s.Placement = cmp.Or(c.Placement, s.Placement)
	s.Partitions = cmp.Or(c.Partitions, s.Partitions)
	s.VNodes = cmp.Or(c.VNodes, s.VNodes)
	s.Hash = cmp.Or(c.Hash, s.Hash)
	setIfGiven(&s.HashTag, c.HashTag)
	s.Handoff = cmp.Or(c.Handoff, s.Handoff)
	s.Replicas = cmp.Or(c.Replicas, s.Replicas)
	return c.Tuning.Onto(s)
}

// Stating returns the request that states every one of s.
func Stating(s ring.Settings) Settings {
	return Settings{
		Placement:  s.Placement,
		Partitions: s.Partitions,
		VNodes:     s.VNodes,
		Hash:       s.Hash,
		HashTag:    &s.HashTag,
		Handoff:    s.Handoff,
		Replicas:   s.Replicas,
		Tuning: Tuning{
			Overlap:      &s.Overlap,
			LeaseTTL:     &s.LeaseTTL,
			PhaseTimeout: &s.PhaseTimeout,
			EvictAfter:   &s.EvictAfter,
			BalanceBy:    s.BalanceBy,
		},
	}
}

// CheckFixed refuses a request that would change a setting that cannot change.
func (c Settings) CheckFixed(have ring.Settings) error {
	want := c.Onto(have)
	return cmp.Or(
		checkSame("placement", have.Placement, want.Placement),
		checkSame("partitions", have.Partitions, want.Partitions),
		checkSame("vnodes", have.VNodes, want.VNodes),
		checkSame("hash", have.Hash, want.Hash),
		checkSame("hash_tag", have.HashTag, want.HashTag),
		checkSame("handoff", have.Handoff, want.Handoff),
	)
}

func checkSame[T comparable](name string, have, want T) error {
	if have == want {
		return nil
	}
	return refusal.Conflict.Errorf("the ring exists with %s %#v, which cannot change to %#v: create another ring", name, have, want)
}

// Complete returns the settings of a new ring, with defaults for those that are
// omitted. The nginx and ketama placements default to what nginx and twemproxy do.
func (c Settings) Complete() ring.Settings {
	s := ring.Defaults()
	switch c.Placement {
	case ring.Nginx:
		s.Handoff = ring.Timed
		s.Hash = ring.CRC32a
	case ring.Ketama:
		s.Handoff = ring.Timed
		s.Hash = ring.FNV1ax64
	}
	return c.Onto(s)
}
