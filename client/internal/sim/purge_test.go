package sim

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

var purgeChance = flag.Int("purging", 300, "how many schedules in a thousand have deletes, and purge them")

// purgeWorld is what a schedule has for purging.
type purgeWorld struct {
	purging bool
	// deletes are the numbers of the writes that delete their key.
	deletes []int
	// writesGet is how long a round waits for the writes that are under way. It is mostly
	// too short, since safety must not depend on it.
	writesGet time.Duration
}

// purgeStats count the deletes that were removed from a disk, and the writes that a floor refused.
type purgeStats struct{ removed, refused int }

func (s *purgeStats) add(other purgeStats) {
	s.removed += other.removed
	s.refused += other.refused
}

// planPurge must be called before any node starts.
func (w *world) planPurge() {
	w.purging = !w.stateless && w.chance(*purgeChance)
	if !w.purging {
		return
	}
	w.writesGet = pick(w, 0, 0, 100*ms)
	if w.plannedOnly {
		w.writesGet = ttl
	}
	every := pick(w, 0, 150*ms, 150*ms, 400*ms, 400*ms)
	w.coordinator.state.Paced.Set = &ring.Pace{RepairEvery: ring.Duration(every)}
	if every == 0 {
		w.after(ttl+w.upTo(disturbedFor), nil, w.coordinator.startRepair)
	}
	for range 12 {
		w.after(350*ms+w.upTo(disturbedFor), nil, w.traffic)
	}
}

func (w *world) purgeConfig(m *machine) *handoff.PurgeConfig {
	if !w.purging || slices.Contains(w.released, m.id) {
		return nil
	}
	return &handoff.PurgeConfig{Started: origin.Add(w.now)}
}

func (w *world) mayMakeDelete(write int) {
	if w.purging && w.chance(500) {
		w.log("write %d is a delete", write)
		w.deletes = append(w.deletes, write)
	}
}

func (w *world) isDelete(r record) bool { return slices.Contains(w.deletes, r.value) }

// meaning returns what a record stands for. Once a delete is purged, that delete is what
// no record stands for, and so does an older delete. An older value never does.
func (w *world) meaning(k *key, r record) record {
	hasNoValue := r.value == 0 || w.isDelete(r)
	if hasNoValue && k.purged.stamp.After(r.stamp) {
		return k.purged
	}
	return r
}

func (w *world) recordOn(d *disk, k *key) record { return w.meaning(k, d.records[k.index]) }

// leadPurge takes the next step of a job's round.
func (p *process) leadPurge(j *handoff.Job) {
	next := func() { p.leadPurge(j) }
	step := j.Round.Next()
	switch {
	case slices.Contains(p.cancelled, j):
		p.after(0, p, func() { p.finish(j, errBroken) })
	case len(step.Scan) > 0:
		p.after(p.workTime(), p, func() {
			j.Round.Found(p.nextDeletes(step))
			next()
		})
	case step.Request != nil:
		p.askToPurge(step, func(err error) {
			j.Round.Answered(0, err)
			next()
		})
	case step.AwaitWrites:
		p.after(p.writesGet, p, next)
	case step.Pause:
		p.after(100*ms, p, next)
	default:
		p.after(0, p, func() { p.finish(j, nil) })
	}
}

// nextDeletes returns a batch of at most two.
func (p *process) nextDeletes(step purge.Step) (deletes []purge.Delete) {
	keys := p.keysIn(step.Scan)
	slices.SortFunc(keys, func(a, b *key) int { return cmp.Compare(a.hash, b.hash) })
	for _, k := range keys {
		r := p.disk.records[k.index]
		isPastAfter := step.After == nil || k.hash > step.After.Hash
		if p.isDelete(r) && isPastAfter && len(deletes) < 2 {
			deletes = append(deletes, purge.Delete{Hash: k.hash, Key: []byte{byte(k.index)}, Stamp: r.stamp})
		}
	}
	return deletes
}

// askToPurge calls then with the first answer, which may be the timeout.
func (p *process) askToPurge(step purge.Step, then func(error)) {
	answered := false
	once := func(err error) {
		if !answered {
			answered = true
			then(err)
		}
	}
	answer := func(err error) { p.send(p, func() { once(err) }) }
	p.after(timeout, p, func() { once(errBroken) })
	owner := p.processAt(step.To.Addr)
	switch {
	case owner == nil:
		answer(errBroken)
	case !owner.core.Purges():
		answer(purge.ErrTakesNoPart)
	default:
		ticket := guard.Ticket{UID: "uid", Node: step.To.ID, Version: step.Version}
		request := *step.Request
		request.Deletes = slices.Clone(request.Deletes) // as the wire does
		p.sendAndMayRepeat(owner, func() { owner.servePurge(ticket, &request, answer) })
	}
}

func (p *process) servePurge(ticket guard.Ticket, request *purge.Request, answer func(error)) {
	p.hold(func() (handoff.Verdict, bool) {
		j, verdict := p.core.AdmitPurge(&ticket, request)
		if j == nil {
			return verdict, false
		}
		end := func(err error) {
			if err == nil && !p.core.StillCounts(j) {
				err = errBroken
			}
			answer(err)
			p.after(0, p, func() { p.finish(j, nil) })
		}
		p.after(0, p, func() {
			p.step()
			p.hold(func() (handoff.Verdict, bool) {
				may := p.core.MayPurge(j)
				if may {
					p.applyPurge(request, func() { end(nil) })
				}
				return handoff.Verdict{Wait: true}, may
			}, end)
		})
		return verdict, true
	}, answer)
}

// applyPurge takes effect even if its job has been cancelled. A Remove looks at the
// records first and drops them later, as one through Storage.Drop does.
func (p *process) applyPurge(request *purge.Request, then func()) {
	before := p.disk.records
	p.after(p.workTime(), p, func() {
		p.log("%s does the %s of a purge, at count %d in %v", p.addr, request.Action, request.Count, p.keysIn(request.Spans))
		if request.Action == purge.Advise || request.Action == purge.Seal {
			p.disk.floors = p.disk.floors.Raised(request.Floors())
		}
		for _, d := range request.Deletes {
			k := p.keys[d.Key[0]]
			deletion := record{value: slices.Index(p.stamps, d.Stamp) + 1, stamp: d.Stamp}
			if request.Action == purge.Keep {
				p.disk.merge(k, deletion)
			} else if before[k.index].stamp == d.Stamp {
				p.removeDelete(k, before[k.index])
			}
		}
		then()
	})
}

// removeDelete also makes the delete final: no later read may give an older value.
func (p *process) removeDelete(k *key, deletion record) {
	p.log("%s purges write %d of key %s", p.addr, deletion.value, k)
	p.stats.purge.removed++
	p.disk.records[k.index] = record{}
	if deletion.stamp.After(k.purged.stamp) {
		k.purged = deletion
	}
	if deletion.stamp.After(k.floor.stamp) {
		k.floor = deletion
	}
	p.checkReplicas()
}

// whyNotPurged says what a ring at rest still holds. A first owner purges only the deletes
// that it has, so it is enough that those go.
func (w *world) whyNotPurged() string {
	if !w.purging {
		return ""
	}
	for _, k := range w.keys {
		first := w.ring().RangeOf(k.hash).Owners[0]
		for _, m := range w.ownersOf(k) {
			r := m.disk.records[k.index]
			if !k.exempt && k.purged.stamp.After(w.meaning(k, r).stamp) {
				w.fail("delete undone: %s has write %d of key %s, which the purged write %d outranked", m.id, r.value, k, k.purged.value)
			}
			if m.id == first && w.isDelete(r) && w.coordinator.state.Pace().RepairEvery != 0 {
				return fmt.Sprintf("never purged: %s keeps write %d of key %s", m.id, r.value, k)
			}
		}
	}
	return ""
}

// checkAllPurged is for a ring at rest, after a repair that is done.
func (w *world) checkAllPurged() {
	for _, k := range w.keys {
		for _, m := range w.ownersOf(k) {
			if r := m.disk.records[k.index]; w.isDelete(r) {
				w.fail("never purged: %s keeps write %d of key %s after a repair that is done", m.id, r.value, k)
			}
		}
	}
}
