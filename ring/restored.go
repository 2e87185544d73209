package ring

// IsFreshFromRestore reports whether this is the very epoch that a restore made, with
// nothing changed since. A restore numbers its epoch by the Unix time in milliseconds,
// which later epochs fall behind, and makes that number the version of every range.
func (r *Ring) IsFreshFromRestore() bool {
	if r.time.IsZero() || int64(r.epoch) < r.time.UnixMilli() {
		return false
	}
	for rg := range r.All() {
		if rg.Version != r.epoch {
			return false
		}
	}
	return true
}

// IsRestoredAfter reports whether a restore lies between an earlier epoch and this one.
// No field says so on a timed ring, but the numbers do: a restore makes up all that the
// epochs had fallen behind the clock. Half of that is asked for here, since clocks differ.
func (r *Ring) IsRestoredAfter(earlier *Ring) bool {
	// Just after a restore the epochs are not yet behind. A step of fewer than
	// these is then an ordinary one, since two restores are more milliseconds apart.
	const leastJump = 50
	jump := int64(r.epoch) - int64(earlier.epoch)
	behind := earlier.time.UnixMilli() - int64(earlier.epoch)
	if r.uid != earlier.uid || jump < max(leastJump, behind/2) {
		return false
	}
	for rg := range r.All() {
		if rg.Version <= earlier.epoch {
			return false
		}
	}
	return true
}
