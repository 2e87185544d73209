package change

import "github.com/ringward/ringward/ring"

// Pacing is a ring's pace as a request gives it. It takes effect as soon as the
// request is stored, also during a move, and an abort does not take it back.
type Pacing struct {
	CopyRate    *ring.Rate     `json:"copy_rate,omitempty" doc:"Bytes a second into or out of one node, as a number or as text such as 50MB. Default 0, which is no limit."`
	MaxMoving   *float64       `json:"max_moving,omitempty" doc:"The largest fraction of the hash space in one wave. Default 0, which is no limit."`
	RepairEvery *ring.Duration `json:"repair_every,omitempty" doc:"How often the replicas of a shared ring are compared, and deletes are purged. Default 24h; 0s is never."`
	Paused      *bool          `json:"paused,omitempty" doc:"Start no new wave, except for repairs."`
}

// Onto returns p with the stated settings set.
func (c Pacing) Onto(p ring.Pace) ring.Pace {
	setIfGiven(&p.CopyRate, c.CopyRate)
	setIfGiven(&p.MaxMoving, c.MaxMoving)
	setIfGiven(&p.RepairEvery, c.RepairEvery)
	setIfGiven(&p.Paused, c.Paused)
	return p
}

// Pausing returns the batch that pauses a ring, or that lets it go on.
func Pausing(paused bool) Batch { return Batch{Settings: &Tuning{Pacing: Pacing{Paused: &paused}}} }

// Pacing returns what the batch says of the pace.
func (b *Batch) Pacing() Pacing {
	if b.Settings == nil {
		return Pacing{}
	}
	return b.Settings.Pacing
}

// SetsPace reports whether the batch says anything of the pace.
func (b *Batch) SetsPace() bool { return b.Pacing() != Pacing{} }

// SetsEpochSettings reports whether the batch's Settings have more than a pace.
func (b *Batch) SetsEpochSettings() bool {
	return b.Settings != nil && *b.Settings != Tuning{Pacing: b.Pacing()}
}

// OnlySetsPace reports whether the batch asks for another pace, and nothing else.
func (b *Batch) OnlySetsPace() bool {
	otherParts := *b
	otherParts.Settings = nil
	return b.SetsPace() && otherParts.Empty() && !b.SetsEpochSettings()
}

// summary says in a few words what the settings are for.
func (t *Tuning) summary() string {
	onlyPauses := t.Paused != nil && *t == Tuning{Pacing: Pacing{Paused: t.Paused}}
	switch {
	case !onlyPauses:
		return "change settings"
	case *t.Paused:
		return "pause"
	default:
		return "unpause"
	}
}
