package change

import (
	"errors"
	"slices"
)

// IsMost reports whether count is more than half of a ring's members. Health checks
// never leave that many down, and do not believe a round in which that many fail.
func IsMost(count, members int) bool { return 2*count > members }

func (b *Batch) validateCheck() error {
	if !b.Check {
		return nil
	}
	otherParts := *b
	otherParts.Update = nil
	setsMoreThanUp := func(m Member) bool { return m.Up == nil || m.Addr != "" || m.AffectPlacement() }
	if !otherParts.Empty() || slices.ContainsFunc(b.Update, setsMoreThanUp) {
		return errors.New("check goes only with updates that set up and nothing else: send the rest in another batch")
	}
	return nil
}
