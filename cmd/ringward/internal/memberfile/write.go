package memberfile

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/ringward/ringward/ring"
)

// Write writes nodes as a file that shows where it ends. They come in the order
// in which they joined, since on some rings that decides the owners. It leaves
// out up, which is for a health checker to set.
func Write(w io.Writer, nodes []ring.Node) error {
	type member struct {
		ID     string       `yaml:"id"`
		Addr   string       `yaml:"addr"`
		Zone   string       `yaml:"zone,omitempty"`
		Weight float64      `yaml:"weight"`
		Tokens []ring.Token `yaml:"tokens,omitempty,flow"`
	}
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b ring.Node) int { return cmp.Compare(a.Order, b.Order) })
	members := make([]member, len(nodes))
	for i, n := range nodes {
		members[i] = member{ID: n.ID, Addr: n.Addr, Zone: n.Zone, Weight: n.Weight, Tokens: n.Tokens}
	}
	text, err := yaml.Marshal(members)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s...\n", text)
	return err
}
