package main

import (
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// addFixedSettingFlags gives cmd the settings that a ring keeps for life.
func addFixedSettingFlags(cmd *cobra.Command, s *change.Settings) {
	choiceFlag(cmd, &s.Handoff, "handoff", "how ranges change hands", ring.Shared, ring.Exclusive, ring.Timed)
	choiceFlag(cmd, &s.Placement, "placement", "how ranges are cut", ring.Balanced, ring.Tokens, ring.Nginx, ring.Ketama)
	countFlag(cmd, &s.Partitions, "partitions", "partitions of a balanced ring")
	countFlag(cmd, &s.VNodes, "vnodes", "virtual nodes per unit of weight on a tokens ring")
	cmd.Flags().StringVar((*string)(&s.Hash), "hash", "", "`NAME` of the key hash")
	cmd.Flags().Func("hash-tag", "hash only what a key has between these two `CHARS`, such as {}", func(tag string) error {
		s.HashTag = &tag
		return nil
	})
}

// addTuningFlags gives cmd the settings that can change.
func addTuningFlags(cmd *cobra.Command, s *change.Settings) {
	countFlag(cmd, &s.Replicas, "replicas", "owners of each key")
	durationFlag(cmd, &s.Overlap, "overlap", "`DURATION` of transfer and of cutover on a timed ring")
	durationFlag(cmd, &s.LeaseTTL, "lease-ttl", "`DURATION` of silence after which a node is down")
	durationFlag(cmd, &s.PhaseTimeout, "phase-timeout", "`DURATION` without progress after which a change aborts")
	durationFlag(cmd, &s.EvictAfter, "evict-after", "remove a node that is down for this `DURATION`; 0s is never")
	choiceFlag(cmd, &s.BalanceBy, "balance-by", "what to even out", ring.BySpace, ring.ByLoad)
	rateFlag(cmd, &s.CopyRate, "copy-rate", "most bytes a second copied into or out of one node: a `RATE` such as 50MB, or none")
	fractionFlag(cmd, &s.MaxMoving, "max-moving", "most of the keys that move in one wave: a `FRACTION` such as 0.05 or 5%, or none")
	durationFlag(cmd, &s.RepairEvery, "repair-every", "`DURATION` between comparisons of replicas, and purges of deletes; 0s is never")
}

// showSettingDefaults is for a command that has the flags of all settings.
func showSettingDefaults(cmd *cobra.Command) {
	defaults := ring.Defaults()
	showDefault(cmd, "handoff", defaults.Handoff)
	showDefault(cmd, "placement", defaults.Placement)
	showDefault(cmd, "partitions", defaults.Partitions)
	showDefault(cmd, "vnodes", defaults.VNodes)
	showDefault(cmd, "hash", defaults.Hash)
	showDefault(cmd, "replicas", defaults.Replicas)
	showDefault(cmd, "overlap", defaults.Overlap)
	showDefault(cmd, "lease-ttl", defaults.LeaseTTL)
	showDefault(cmd, "phase-timeout", defaults.PhaseTimeout)
	showDefault(cmd, "evict-after", defaults.EvictAfter)
	showDefault(cmd, "balance-by", defaults.BalanceBy)
	showDefault(cmd, "repair-every", ring.DefaultPace().RepairEvery)
}
