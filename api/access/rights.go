package access

import (
	"reflect"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
)

// CheckRole refuses a call that needs a higher role than the credential has.
func (c *Credential) CheckRole(need Role) error {
	if !c.Role.Includes(need) {
		return refusal.Forbidden.Errorf("credential %s has the role %s, and this call needs %s", c.Name, c.Role, need)
	}
	return nil
}

// Covers reports whether the credential may know of a ring. A call that lists
// rings must ask this of each that it shows.
func (c *Credential) Covers(ring string) bool {
	return c.Role.Includes(Reader) && (len(c.Rings) == 0 || slices.Contains(c.Rings, ring))
}

// CheckRing refuses a ring that the credential does not cover, whether or not it exists.
func (c *Credential) CheckRing(ring string) error {
	if !c.Covers(ring) {
		return refusal.Forbidden.Errorf("credential %s is limited to other rings: %s", c.Name, change.Some(c.Rings))
	}
	return nil
}

// CheckBackup refuses a credential that does not cover every ring.
func (c *Credential) CheckBackup() error {
	if len(c.Rings) > 0 {
		return refusal.Forbidden.Errorf("credential %s is limited to some rings, and a backup holds all", c.Name)
	}
	return nil
}

// CheckNodes refuses any node that the credential may not act as.
func (c *Credential) CheckNodes(ids ...string) error {
	for _, id := range ids {
		if !c.ActsAs(id) {
			return refusal.Forbidden.Errorf("credential %s is tied to the nodes %s, so it cannot act as %.60q: use that node's credential", c.Name, change.Some(c.Nodes), id)
		}
	}
	return nil
}

// CheckBatch keeps the role node to what a member needs, and to its own nodes.
// How many members it may remove depends on the ring, so transition checks that.
func (c *Credential) CheckBatch(batch change.Batch) error {
	if c.Role.Includes(Operator) {
		return nil
	}
	// This lists what is allowed, so that a new field of a batch needs an operator
	// until someone decides otherwise.
	allowed := change.Batch{
		Join: batch.Join, Update: batch.Update, Leave: batch.Leave, Stopping: batch.Stopping, Check: batch.Check,
		Reason: batch.Reason, RequestID: batch.RequestID, IfEpoch: batch.IfEpoch, IfUID: batch.IfUID,
	}
	if !reflect.DeepEqual(batch, allowed) {
		return refusal.Forbidden.Errorf("credential %s has the role %s, which may only join, update and leave, without force: this needs operator", c.Name, c.Role)
	}
	return c.CheckNodes(batch.Nodes()...)
}
