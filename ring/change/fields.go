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
	set(&n.Zone, f.Zone)
	set(&n.Weight, f.Weight)
	set(&n.Up, f.Up)
	if f.Tokens != nil {
		n.Tokens = slices.Sorted(slices.Values(f.Tokens))
	}
	return n
}

// Between returns the fields that turn one node into another, and whether there are any.
func Between(from, to ring.Node) (Fields, bool) {
	f := Fields{Zone: differing(from.Zone, to.Zone), Weight: differing(from.Weight, to.Weight), Up: differing(from.Up, to.Up)}
	if from.Addr != to.Addr {
		f.Addr = to.Addr
	}
	if !slices.Equal(from.Tokens, to.Tokens) {
		f.Tokens = append([]ring.Token{}, to.Tokens...)
	}
	return f, f.Reachability() || f.Placing()
}

// Placing reports whether the fields say anything that placement goes by.
func (f Fields) Placing() bool { return f.Zone != nil || f.Weight != nil || f.Tokens != nil }

// Reachability reports whether the fields say where or whether the node answers.
func (f Fields) Reachability() bool { return f.Addr != "" || f.Up != nil }

func set[T comparable](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func differing[T comparable](from, to T) *T {
	if from == to {
		return nil
	}
	return &to
}
