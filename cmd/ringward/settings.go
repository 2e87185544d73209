package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// fixedFlags defines the settings that a ring keeps for life.
func fixedFlags(cmd *cobra.Command, s *change.Settings) {
	d := ring.Defaults()
	choiceFlag(cmd, &s.Handoff, "handoff", "how ranges change hands", ring.Shared, ring.Exclusive, ring.Timed)
	choiceFlag(cmd, &s.Placement, "placement", "how ranges are cut", ring.Balanced, ring.Tokens, ring.Nginx, ring.Ketama)
	countFlag(cmd, &s.Partitions, "partitions", "partitions of a balanced ring")
	countFlag(cmd, &s.VNodes, "vnodes", "virtual nodes per unit of weight on a tokens ring")
	cmd.Flags().StringVar((*string)(&s.Hash), "hash", "", "`NAME` of the key hash")
	cmd.Flags().Func("hash-tag", "hash only what a key has between these two `CHARS`, such as {}", func(tag string) error {
		s.HashTag = &tag
		return nil
	})
	tellDefault(cmd, "handoff", d.Handoff)
	tellDefault(cmd, "placement", d.Placement)
	tellDefault(cmd, "partitions", d.Partitions)
	tellDefault(cmd, "vnodes", d.VNodes)
	tellDefault(cmd, "hash", d.Hash)
}

// tuningFlags defines the settings that can change.
func tuningFlags(cmd *cobra.Command, s *change.Settings, withDefaults bool) {
	countFlag(cmd, &s.Replicas, "replicas", "owners of each key")
	durationFlag(cmd, &s.Overlap, "overlap", "`DURATION` of transfer and of cutover on a timed ring")
	durationFlag(cmd, &s.LeaseTTL, "lease-ttl", "`DURATION` of silence after which a node is down")
	durationFlag(cmd, &s.PhaseTimeout, "phase-timeout", "`DURATION` without progress after which a change aborts")
	durationFlag(cmd, &s.EvictAfter, "evict-after", "remove a node that is down for this `DURATION`; 0s is never")
	choiceFlag(cmd, &s.BalanceBy, "balance-by", "what to even out", ring.BySpace, ring.ByLoad)
	if d := ring.Defaults(); withDefaults {
		tellDefault(cmd, "replicas", d.Replicas)
		tellDefault(cmd, "overlap", d.Overlap)
		tellDefault(cmd, "lease-ttl", d.LeaseTTL)
		tellDefault(cmd, "phase-timeout", d.PhaseTimeout)
		tellDefault(cmd, "evict-after", d.EvictAfter)
		tellDefault(cmd, "balance-by", d.BalanceBy)
	}
}

// tellDefault names in the help a default that the coordinator fills in.
func tellDefault[T any](cmd *cobra.Command, name string, value T) {
	cmd.Flags().Lookup(name).DefValue = fmt.Sprint(value)
}

func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...T) {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	list := strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
	cmd.Flags().Func(name, usage+": "+list, func(text string) error {
		if *value = T(strings.ToLower(text)); !slices.Contains(choices, *value) {
			return errors.New("choose " + list)
		}
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// countFlag refuses zero, which a request could not tell from no value.
func countFlag(cmd *cobra.Command, value *int, name, usage string) {
	cmd.Flags().Func(name, "`N` "+usage, func(text string) (err error) {
		if *value, err = strconv.Atoi(text); err != nil || *value < 1 {
			return errors.New("give a whole number above zero")
		}
		return nil
	})
}

func durationFlag(cmd *cobra.Command, value **ring.Duration, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		*value = new(ring.Duration)
		return (*value).UnmarshalText([]byte(text))
	})
}

type setting struct {
	name, value string
	// matters says that the setting has an effect on this kind of ring.
	matters bool
}

func settingsOf(s ring.Settings) []setting {
	return []setting{
		{"handoff", string(s.Handoff), true},
		{"replicas", strconv.Itoa(s.Replicas), true},
		{"placement", string(s.Placement), true},
		{"partitions", strconv.Itoa(s.Partitions), s.Placement == ring.Balanced},
		{"balance-by", string(s.BalanceBy), s.Placement == ring.Balanced},
		{"vnodes", strconv.Itoa(s.VNodes), s.Placement == ring.Tokens},
		{"hash", string(s.Hash), true},
		{"hash-tag", s.HashTag, s.HashTag != ""},
		{"overlap", s.Overlap.String(), !s.Leased()},
		{"lease-ttl", s.LeaseTTL.String(), s.Leased()},
		{"phase-timeout", s.PhaseTimeout.String(), s.Leased()},
		{"evict-after", s.EvictAfter.String(), s.EvictAfter != 0},
	}
}

func printSettings(w io.Writer, r wire.Ring) error {
	t := newTable(w)
	t.row("uid", r.UID)
	for _, s := range settingsOf(r.Settings) {
		if s.matters {
			t.row(s.name, s.value)
		}
	}
	return t.flush()
}
