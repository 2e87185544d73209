package balance

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

const (
	// largeReporter is the fraction of all load above which a reporter is waited for.
	largeReporter = 0.05
	// awaitedLooks is for how many looks: ten minutes, at the default period.
	awaitedLooks = 120
)

// awaitedReporters remembers who reported much of the load. When such a reporter
// stops, its requests may well go on, and the others' reports then give a false picture.
type awaitedReporters struct {
	looksLeft map[string]int // by reporter
}

// update takes in one look, and returns the reporters that are waited for, sorted.
func (a *awaitedReporters) update(r *ring.Ring, sample Sample) (missing []string) {
	looksLeft := map[string]int{}
	// Once all load has ended, nobody is waited for.
	if sample.Rates != nil {
		for name, left := range a.looksLeft {
			if left > 0 && !sample.hasReporter(name) {
				looksLeft[name] = left - 1
				missing = append(missing, name)
			}
		}
	}
	for name, rate := range sample.Reporters {
		if rate > largeReporter*sample.Total && !isReportingNode(r, name) {
			looksLeft[name] = awaitedLooks
		}
	}
	a.looksLeft = looksLeft
	slices.Sort(missing)
	return missing
}

// isReportingNode reports whether a reporter is one that silentNodes finds when
// it stops. Such a node is waited for as long as it is a member.
func isReportingNode(r *ring.Ring, reporter string) bool {
	_, member := r.Node(reporter)
	return member && r.Settings().Leased()
}
