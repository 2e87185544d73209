package ring

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"
)

// Limits that hold for every ring.
const (
	MaxNodes    = 10_000
	MaxRanges   = 1 << 20
	MaxReplicas = 16
	MaxVNodes   = 4096
	MaxText     = 255 // bytes in an id, an address or a zone
	MinWeight   = 0.000001
	MaxWeight   = 1_000_000
)

// Placement decides a ring's cuts and owners.
type Placement string

// The placements.
const (
	Balanced Placement = "balanced"
	Tokens   Placement = "tokens"
	Nginx    Placement = "nginx"
	Ketama   Placement = "ketama"
)

// Handoff is the protocol by which a range changes hands.
type Handoff string

// The handoffs.
const (
	Shared    Handoff = "shared"
	Exclusive Handoff = "exclusive"
	Timed     Handoff = "timed"
)

// BalanceBy is what a balanced ring evens out.
type BalanceBy string

// What a ring can balance.
const (
	BySpace BalanceBy = "space"
	ByLoad  BalanceBy = "load"
)

// Settings are a ring's settings, with every default filled in.
type Settings struct {
	Placement    Placement `json:"placement"`
	Partitions   int       `json:"partitions"`
	VNodes       int       `json:"vnodes"`
	Replicas     int       `json:"replicas"`
	Hash         Hash      `json:"hash"`
	HashTag      string    `json:"hash_tag"`
	Handoff      Handoff   `json:"handoff"`
	Overlap      Duration  `json:"overlap"`
	LeaseTTL     Duration  `json:"lease_ttl"`
	PhaseTimeout Duration  `json:"phase_timeout"`
	EvictAfter   Duration  `json:"evict_after"`
	BalanceBy    BalanceBy `json:"balance_by"`
}

// Defaults returns the settings of a ring for which none were given.
func Defaults() Settings {
	return Settings{
		Placement: Balanced, Partitions: 16384, VNodes: 256, Replicas: 1, Hash: XXH64, Handoff: Shared,
		Overlap: Duration(30 * time.Second), LeaseTTL: Duration(5 * time.Second),
		PhaseTimeout: Duration(10 * time.Minute), BalanceBy: BySpace,
	}
}

// Leased reports whether the ring's nodes hold leases and acknowledge epochs.
func (s Settings) Leased() bool { return s.Handoff != Timed }

// Adopted reports whether another program's rules fix the ring's mapping.
func (s Settings) Adopted() bool { return s.Placement == Nginx || s.Placement == Ketama }

// year is the longest time that a setting may have.
const year = Duration(365 * 24 * time.Hour)

// Validate names the settings that are out of range or contradict each other.
func (s Settings) Validate() error {
	if err := errors.Join(
		oneOf("placement", s.Placement, Balanced, Tokens, Nginx, Ketama),
		oneOf("handoff", s.Handoff, Shared, Exclusive, Timed),
		oneOf("balance_by", s.BalanceBy, BySpace, ByLoad),
		oneOf("hash", s.Hash, hashes...),
		between("partitions", s.Partitions, 1, MaxRanges),
		between("vnodes", s.VNodes, 1, MaxVNodes),
		between("replicas", s.Replicas, 1, MaxReplicas),
		between("overlap", s.Overlap, 0, year),
		between("lease_ttl", s.LeaseTTL, Duration(time.Second), Duration(time.Hour)),
		between("phase_timeout", s.PhaseTimeout, Duration(time.Millisecond), year),
		between("evict_after", s.EvictAfter, 0, year),
		CheckText("hash_tag", s.HashTag, MaxText),
	); err != nil {
		return err
	}
	switch {
	case s.HashTag != "" && !isTwoASCIICharacters(s.HashTag):
		return fmt.Errorf(`hash_tag must be two ASCII characters, such as "{}", not %q`, s.HashTag)
	case s.Handoff == Exclusive && s.Replicas != 1:
		return fmt.Errorf("an exclusive ring has one owner for each key, so replicas must be 1, not %d", s.Replicas)
	case s.BalanceBy == ByLoad && s.Placement != Balanced:
		return fmt.Errorf("balance_by load needs the balanced placement, not %s", s.Placement)
	case s.Adopted() && (s.Handoff != Timed || s.Replicas != 1):
		return fmt.Errorf("the %s placement needs handoff timed and replicas 1, as that program has", s.Placement)
	}
	return nil
}

// isTwoASCIICharacters takes valid UTF-8, in which two bytes may also be one character.
func isTwoASCIICharacters(text string) bool { return len(text) == 2 && text[0] < utf8.RuneSelf }

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s must be one of %v, not %.40q", field, allowed, value)
}

func between[T ~int | ~int64](field string, value, low, high T) error {
	if low <= value && value <= high {
		return nil
	}
	return fmt.Errorf("%s must be from %v to %v, not %v", field, low, high, value)
}

var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// CheckName says why name cannot name a ring.
func CheckName(name string) error {
	if namePattern.MatchString(name) {
		return nil
	}
	return fmt.Errorf("ring name %.80q must be 1 to 63 lower-case letters, digits, '.', '_' or '-', and start with a letter or digit", name)
}

// Duration is a time.Duration that is written as Go writes it: "30s".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText writes d as String does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what time.ParseDuration accepts.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf(`%.40q is not a duration such as "30s" or "10m"`, text)
	}
	*d = Duration(parsed)
	return nil
}
