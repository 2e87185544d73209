package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
)

// showDefault names a default in the help only. The flag stays unset, and the
// coordinator fills the value in.
func showDefault[T any](cmd *cobra.Command, name string, value T) {
	cmd.Flags().Lookup(name).DefValue = fmt.Sprint(value)
}

// choiceFlag takes one of two or more words, in any letter case.
func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...T) {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	last := len(words) - 1
	list := strings.Join(words[:last], ", ") + " or " + words[last]

	cmd.Flags().Func(name, usage+": "+list, func(text string) error {
		chosen := T(strings.ToLower(text))
		if !slices.Contains(choices, chosen) {
			return errors.New("choose " + list)
		}
		*value = chosen
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// countFlag refuses zero, which a request could not tell from no value.
func countFlag(cmd *cobra.Command, value *int, name, usage string) {
	cmd.Flags().Func(name, "`N` "+usage, func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return errors.New("give a whole number above zero")
		}
		*value = n
		return nil
	})
}

// durationFlag leaves *value nil unless the flag is given, since 0s is a value too.
func durationFlag(cmd *cobra.Command, value **ring.Duration, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		duration := new(ring.Duration)
		*value = duration
		return duration.UnmarshalText([]byte(text))
	})
}

// rateFlag leaves *value nil unless the flag is given.
func rateFlag(cmd *cobra.Command, value **ring.Rate, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		rate, err := ring.ParseRate(text)
		*value = &rate
		return err
	})
}

// fractionFlag takes 0.05 or 5%, and none for zero. It leaves *value nil unless the flag is given.
func fractionFlag(cmd *cobra.Command, value **float64, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		if strings.EqualFold(text, "none") {
			text = "0"
		}
		if percent, isPercent := strings.CutSuffix(text, "%"); isPercent {
			text = percent + "e-2" // dividing would round twice
		}
		fraction, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(fraction) || math.IsInf(fraction, 0) {
			return errors.New("give a fraction such as 0.05 or 5%, or none")
		}
		*value = &fraction
		return nil
	})
}

// timeFlag takes a time that has passed.
func timeFlag(cmd *cobra.Command, value *time.Time, parse func(string, time.Time) (time.Time, error), name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		t, err := parse(text, time.Now())
		*value = t
		return err
	})
}

// quotaFlag takes a size such as 8GiB.
type quotaFlag int64

func (q *quotaFlag) Type() string   { return "size" }
func (q *quotaFlag) String() string { return humanize.IBytes(uint64(*q)) }

func (q *quotaFlag) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < ringstore.MinQuota || size > math.MaxInt64 {
		return fmt.Errorf("give a size such as 8GiB, of at least %s", humanize.IBytes(ringstore.MinQuota))
	}
	*q = quotaFlag(size)
	return nil
}
