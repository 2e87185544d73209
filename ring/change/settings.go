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
}

// Onto returns s with the stated settings set.
func (t Tuning) Onto(s ring.Settings) ring.Settings {
	set(&s.Overlap, t.Overlap)
	set(&s.LeaseTTL, t.LeaseTTL)
	set(&s.PhaseTimeout, t.PhaseTimeout)
	set(&s.EvictAfter, t.EvictAfter)
	s.BalanceBy = cmp.Or(t.BalanceBy, s.BalanceBy)
	return s
}

// Onto returns s with the stated settings set.
func (c Settings) Onto(s ring.Settings) ring.Settings {
	s.Placement = cmp.Or(c.Placement, s.Placement)
	s.Partitions = cmp.Or(c.Partitions, s.Partitions)
	s.VNodes = cmp.Or(c.VNodes, s.VNodes)
	s.Hash = cmp.Or(c.Hash, s.Hash)
	set(&s.HashTag, c.HashTag)
	s.Handoff = cmp.Or(c.Handoff, s.Handoff)
	s.Replicas = cmp.Or(c.Replicas, s.Replicas)
	return c.Tuning.Onto(s)
}

// Stating returns the request that states every one of s.
func Stating(s ring.Settings) Settings {
	return Settings{
		s.Placement, s.Partitions, s.VNodes, s.Hash, &s.HashTag, s.Handoff, s.Replicas,
		Tuning{&s.Overlap, &s.LeaseTTL, &s.PhaseTimeout, &s.EvictAfter, s.BalanceBy},
	}
}

// CheckFixed refuses a request that would change a setting that cannot change.
func (c Settings) CheckFixed(have ring.Settings) error {
	want := c.Onto(have)
	return cmp.Or(
		fixed("placement", have.Placement, want.Placement), fixed("partitions", have.Partitions, want.Partitions),
		fixed("vnodes", have.VNodes, want.VNodes), fixed("hash", have.Hash, want.Hash),
		fixed("hash_tag", have.HashTag, want.HashTag), fixed("handoff", have.Handoff, want.Handoff))
}

func fixed[T comparable](name string, have, want T) error {
	if have == want {
		return nil
	}
	return refusal.Conflict.Errorf("the ring exists with %s %#v, which cannot change to %#v: create another ring", name, have, want)
}

// Complete returns the settings of a new ring. An adopted placement brings its
// program's defaults.
func (c Settings) Complete() ring.Settings {
	s := ring.Defaults()
	switch c.Placement {
	case ring.Nginx:
		s.Handoff, s.Hash = ring.Timed, ring.CRC32a
	case ring.Ketama:
		s.Handoff, s.Hash = ring.Timed, ring.FNV1ax64
	}
	return c.Onto(s)
}
