package backups

import (
	"cmp"
	"slices"
	"time"
)

const (
	keepNewest = 10
	keepHours  = 24
	// alwaysKept backups stay however little space there is: the newest, and one from before it.
	alwaysKept = 2
)

// retention keeps the newest few backups, and the first of each recent hour and day.
//
// It keeps the first of a period and not the last, so that a burst of changes cannot
// replace it. And it counts only periods that have a backup, and never asks what time
// it is, so neither a long stop nor a clock that jumps ahead makes all of them old at once.
type retention struct {
	days int
	// space is in bytes.
	space int64
}

// choose takes files newest first. It returns those that no rule keeps, and
// those that a rule would keep if there were space.
func (r retention) choose(files []file) (outdated, crowdedOut []file) {
	var whole []file
	for i, f := range files {
		if !f.partial {
			whole = append(whole, f)
		} else if i > 0 {
			outdated = append(outdated, f) // a partial backup stays only while it is the newest
		}
	}
	ranks := r.rank(whole)
	var wanted []file
	for _, f := range slices.Backward(whole) {
		if _, ranked := ranks[f]; ranked {
			wanted = append(wanted, f)
		} else {
			outdated = append(outdated, f)
		}
	}
	// Among equal ranks the older stays ahead, since it reaches further back.
	slices.SortStableFunc(wanted, func(a, b file) int { return cmp.Compare(ranks[a], ranks[b]) })
	for i := alwaysKept; i < len(wanted); i++ {
		if totalSize(wanted[:i+1]) > r.space {
			return outdated, wanted[i:]
		}
	}
	return outdated, nil
}

// rank gives each file that a rule keeps its best place in any rule's list. The lower
// its rank, the longer a file stays when space is short. Only the newest has rank 0.
func (r retention) rank(whole []file) map[file]int {
	ranks := map[file]int{}
	keep := func(list []file, count int) {
		for place, f := range list[:min(count, len(list))] {
			rank := max(place, 1)
			if earlier, ranked := ranks[f]; !ranked || rank < earlier {
				ranks[f] = rank
			}
		}
	}
	keep(whole, keepNewest)
	keep(firstOfEach(time.Hour, whole), keepHours)
	keep(firstOfEach(24*time.Hour, whole), r.days)
	if len(whole) > 0 {
		ranks[whole[0]] = 0
	}
	return ranks
}

// firstOfEach returns the first backup of each period. Both lists are newest first.
func firstOfEach(period time.Duration, files []file) (firsts []file) {
	seen := map[int64]bool{}
	for _, f := range slices.Backward(files) {
		start := f.taken.Truncate(period).Unix()
		if !seen[start] {
			seen[start] = true
			firsts = append(firsts, f)
		}
	}
	slices.Reverse(firsts)
	return firsts
}

// diskReserve is the free space that a backup never takes. It is twice what an
// embedded etcd on the same disk needs to go on storing.
const diskReserve = 128 << 20

// leastSpace is what the backups may take however full their disk is. To delete
// them for so little would lose weeks of history and help nobody.
const leastSpace = 16 << 20

// spaceFor returns the bytes that the backups may take, given what they take and what is
// free. That is at most half of what the disk has for them. So there is room to write the
// next one, and they shrink as a data directory on the same disk grows.
func spaceFor(limit, used int64, free uint64) int64 {
	const plenty = 1 << 61
	return min(limit, max(leastSpace, (int64(min(free, plenty))+used-diskReserve)/2))
}
