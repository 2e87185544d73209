package change

import (
	"errors"
	"slices"

	"github.com/ringward/ringward/ring"
)

// Cordoning is the part of a batch that says which members may be given ranges.
type Cordoning struct {
	Cordon   []string `json:"cordon,omitempty" maxItems:"10000" doc:"Members that are to get no new ranges, and never to be evicted. Nodes that join take their ranges first, in this order."`
	Drain    []string `json:"drain,omitempty" maxItems:"10000" doc:"Members to cordon and to move all ranges off. They stay members."`
	Uncordon []string `json:"uncordon,omitempty" maxItems:"10000" doc:"Cordoned members that are to get their share again."`
}

// Cordoned returns every id that is cordoned, drained or uncordoned.
func (c *Cordoning) Cordoned() []string { return slices.Concat(c.Cordon, c.Drain, c.Uncordon) }

// ChangesCordons reports whether any node is cordoned, drained or uncordoned.
func (c *Cordoning) ChangesCordons() bool { return len(c.Cordon)+len(c.Drain)+len(c.Uncordon) > 0 }

// ByZone names nodes by their zone. Each field stands for the members that the zone
// has when the request arrives, and not for nodes that join it later.
type ByZone struct {
	LeaveZone    string `json:"leave_zone,omitempty" doc:"Adds the members of this zone to leave."`
	CordonZone   string `json:"cordon_zone,omitempty" doc:"Adds the members of this zone to cordon."`
	DrainZone    string `json:"drain_zone,omitempty" doc:"Adds the members of this zone to drain."`
	UncordonZone string `json:"uncordon_zone,omitempty" doc:"Adds the members of this zone to uncordon."`
}

func (b *Batch) validateCordoning() error {
	if b.Force && (len(b.Drain) > 0 || b.DrainZone != "") {
		return errors.New("a drain loses no data, so it cannot be forced: leave force out, or remove the nodes instead")
	}
	if b.Layout != nil && (b.ChangesCordons() || b.ByZone != ByZone{}) {
		return errors.New("a layout names every owner itself, so it cannot go with a cordon or a zone: send them one after the other")
	}
	for _, zone := range []string{b.LeaveZone, b.CordonZone, b.DrainZone, b.UncordonZone} {
		if err := ring.CheckText("zone", zone, ring.MaxText); err != nil {
			return err
		}
	}
	return nil
}
