package access

import "github.com/ringward/ringward/internal/refusal"

// CheckCluster refuses a change of the cluster's members to a credential that is limited to some rings.
func (c *Credential) CheckCluster() error {
	if len(c.Rings) > 0 {
		return refusal.Forbidden.Errorf("credential %s is limited to some rings, and a member of the cluster holds all", c.Name)
	}
	return nil
}
