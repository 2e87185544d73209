package change

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Onto returns n with the stated fields set.
func (f Fields) Onto(n ring.Node) ring.Node {
	if f.Addr != "" {
		n.Addr = f.Addr
	}
	setIfGiven(&n.Zone, f.Zone)
	setIfGiven(&n.Weight, f.Weight)
	setIfGiven(&n.Up, f.Up)
	if f.Tokens != nil {
		n.Tokens = slices.Sorted(slices.Values(f.Tokens))
	}
	return n
}

// Between returns the fields that turn one node into another, and whether there are any.
func Between(from, to ring.Node) (Fields, bool) {
	f := Fields{Zone: newIfChanged(from.Zone, to.Zone), Weight: newIfChanged(from.Weight, to.Weight), Up: newIfChanged(from.Up, to.Up)}
	if from.Addr != to.Addr {
		f.Addr = to.Addr
	}
	if !slices.Equal(from.Tokens, to.Tokens) {
		f.Tokens = append([]ring.Token{}, to.Tokens...)
	}
	return f, f.AffectReachability() || f.AffectPlacement()
}

// AffectPlacement reports whether the fields say anything that placement goes by.
func (f Fields) AffectPlacement() bool { return f.Zone != nil || f.Weight != nil || f.Tokens != nil }

// AffectReachability reports whether the fields say where or whether the node answers.
func (f Fields) AffectReachability() bool { return f.Addr != "" || f.Up != nil }

func setIfGiven[T comparable](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// newIfChanged returns the new value, or nil if it is the old one.
func newIfChanged[T comparable](from, to T) *T {
	if from == to {
		return nil
	}
	return &to
}
