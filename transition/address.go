package transition

import (
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
)

// checkNewAddresses refuses a batch that brings in an address that nobody can
// dial, or an address or id that the ring's program would refuse. It is for new
// requests only, and passes over what the ring or an open change has already,
// so that a node with a bad address can still be changed, mended or removed.
func (w *wanted) checkNewAddresses(b *change.Batch) error {
	for _, m := range b.Members() {
		if err := w.checkNewAddress(m); err != nil {
			return refusal.Invalid.Errorf("node %q: %v", m.ID, err)
		}
	}
	return nil
}

func (w *wanted) checkNewAddress(m change.Member) error {
	present, known := w.nodes[m.ID]
	if !known {
		if err := placement.CheckID(w.settings.Placement, m.ID); err != nil {
			return err
		}
	}
	if m.Addr == "" || m.Addr == present.Addr {
		return nil
	}
	if err := ring.CheckText("addr", m.Addr, ring.MaxText); err != nil {
		return err
	}
	return placement.CheckAddr(w.settings.Placement, m.Addr)
}
