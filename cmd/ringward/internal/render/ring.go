package render

import (
	"io"
	"strconv"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring"
)

// Rings shows one row for each ring.
func Rings(w io.Writer, list wire.Rings) error {
	t := output.NewTable(w, "RING", "NODES", "DOWN", "EPOCH", "PHASE", "HANDOFF", "PLACEMENT", "REPLICAS", "UNAVAILABLE", "DEGRADED")
	for _, r := range list.Rings {
		t.Row(r.Name, strconv.Itoa(len(r.Nodes)), strconv.Itoa(len(downNodes(r))), output.Uint(r.Epoch),
			string(r.Phase), string(r.Handoff), string(r.Placement), strconv.Itoa(r.Replicas), output.Percent(r.Unavailable), output.Percent(r.Degraded))
	}
	for _, damaged := range list.Damaged {
		t.Row(damaged.Name, "-", "-", "-", "DAMAGED", "-", "-", "-", "-", "-")
	}
	return t.Flush()
}

// Ring shows a ring's settings and members.
func Ring(w io.Writer, r wire.Ring) error {
	headline(w, r)
	availabilityLine(w, r.Report)
	output.BlankLine(w)
	if err := settingsTable(w, r); err != nil {
		return err
	}
	if len(r.Nodes) == 0 {
		return nil
	}
	output.BlankLine(w)
	return Nodes(w, r.Nodes)
}

// Nodes shows one row for each node.
func Nodes(w io.Writer, nodes []wire.Node) error {
	t := output.NewTable(w, "NODE", "ADDR", "ZONE", "WEIGHT", "STATE", "HEALTH", "SHARE")
	for _, n := range nodes {
		weight := strconv.FormatFloat(n.Weight, 'f', -1, 64)
		health := "down"
		if n.Up {
			health = "up"
		}
		t.Row(n.ID, n.Addr, n.Zone, weight, stateOf(n), health, output.Percent(n.Share))
	}
	return t.Flush()
}

func stateOf(n wire.Node) string {
	switch {
	case n.State != ring.Active:
		return string(n.State)
	case n.Drained:
		return "drained"
	case n.Cordoned:
		return "cordoned"
	}
	return string(n.State)
}

func headline(w io.Writer, r wire.Ring) {
	if r.Phase == ring.Stable {
		output.Line(w, "Ring %s is at epoch %d, stable since %s.", r.Name, r.Epoch, output.Time(r.Time))
	} else {
		output.Line(w, "Ring %s is at epoch %d, in %s since %s, with %s of the keys moving.",
			r.Name, r.Epoch, r.Phase, output.Time(r.Time), output.Percent(r.Moving))
	}
	if r.Paused {
		output.Line(w, "PAUSED: no new wave starts, except for repairs, until 'ringward unpause %s'.", r.Name)
	}
}

// settingsTable leaves out the settings that have no effect on this kind of ring.
func settingsTable(w io.Writer, r wire.Ring) error {
	t := output.NewTable(w)
	t.Row("uid", r.UID)
	t.Row("handoff", string(r.Handoff))
	t.Row("replicas", strconv.Itoa(r.Replicas))
	t.Row("placement", string(r.Placement))
	if r.Placement == ring.Balanced {
		t.Row("partitions", strconv.Itoa(r.Partitions))
		t.Row("balance-by", string(r.BalanceBy))
	}
	if r.Placement == ring.Tokens {
		t.Row("vnodes", strconv.Itoa(r.VNodes))
	}
	t.Row("hash", string(r.Hash))
	if r.HashTag != "" {
		t.Row("hash-tag", r.HashTag)
	}
	if r.Leased() {
		t.Row("lease-ttl", r.LeaseTTL.String())
		t.Row("phase-timeout", r.PhaseTimeout.String())
	} else {
		t.Row("overlap", r.Overlap.String())
	}
	if r.EvictAfter != 0 {
		t.Row("evict-after", r.EvictAfter.String())
	}
	if r.CopyRate != 0 {
		t.Row("copy-rate", r.CopyRate.String())
	}
	if r.MaxMoving != 0 {
		t.Row("max-moving", strconv.FormatFloat(r.MaxMoving, 'f', -1, 64))
	}
	if r.RepairEvery != 0 && r.Leased() {
		t.Row("repair-every", r.RepairEvery.String())
	}
	return t.Flush()
}

func downNodes(r wire.Ring) []string {
	var ids []string
	for _, n := range r.Nodes {
		if !n.Up {
			ids = append(ids, n.ID)
		}
	}
	return ids
}
