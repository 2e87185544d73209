package render

import (
	"cmp"
	"io"
	"slices"
	"strconv"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring/traffic"
)

// Load shows the load of each node, and the hot keys.
func Load(w io.Writer, ringName string, load traffic.Load) error {
	if load.Rate == 0 && len(load.Keys) == 0 {
		output.Line(w, "No load is reported on ring %s. Nodes on client/node report once they serve requests; "+
			"on a timed ring, clients use client/load.", ringName)
		return nil
	}
	output.Line(w, "Ring %s: %s a second from %s, imbalance %.2f", ringName, rate(load.Rate), output.Count(load.Reporters, "reporter"), load.Imbalance)
	output.Line(w, "Balancing: %s", load.Balancing)
	if load.Rate > 0 {
		if err := loadByNode(w, load); err != nil {
			return err
		}
	}
	return hotKeys(w, load.Keys, load.Advice)
}

// loadByNode starts with the node that is furthest above its fair share.
func loadByNode(w io.Writer, load traffic.Load) error {
	ofFairShare := func(n traffic.NodeLoad) float64 { return n.Rate / n.Fair }
	nodes := slices.Clone(load.Nodes)
	slices.SortStableFunc(nodes, func(a, b traffic.NodeLoad) int { return cmp.Compare(ofFairShare(b), ofFairShare(a)) })

	output.BlankLine(w)
	t := output.NewTable(w, "NODE", "RATE", "OF ALL", "OF FAIR SHARE")
	for _, n := range nodes {
		t.Row(n.ID, rate(n.Rate), output.Percent(n.Rate/load.Rate), output.Percent(ofFairShare(n)))
	}
	return t.Flush()
}

// hotKeys takes the keys hottest first.
func hotKeys(w io.Writer, keys []traffic.HotKey, advice string) error {
	if len(keys) == 0 {
		return nil
	}
	output.BlankLine(w)
	t := output.NewTable(w, "HASH", "RATE", "PARTITION", "OWNER", "KEY")
	for _, key := range keys {
		t.Row(output.Uint(key.Hash), rate(key.Rate), strconv.Itoa(key.Partition), key.Owner, keyText(key))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	if !keys[0].TooHot {
		return nil
	}

	output.BlankLine(w)
	for _, key := range keys {
		if key.TooHot {
			name := cmp.Or(keyText(key), "with hash "+output.Uint(key.Hash))
			output.Line(w, "Key %s is too hot.", name)
		}
	}
	output.Line(w, "%s", advice)
	return nil
}

// keyText marks a text that is only a part of its key.
func keyText(key traffic.HotKey) string {
	if key.Partial {
		return key.Key + "..."
	}
	return key.Key
}

// rate shows three digits of a small rate, and all whole digits of a large one.
func rate(perSecond float64) string {
	if perSecond < 100 {
		return strconv.FormatFloat(perSecond, 'g', 3, 64)
	}
	return strconv.FormatFloat(perSecond, 'f', 0, 64)
}
