// Package access says who holds a bearer token and what they may do. It keeps
// credentials as hashes, in a file or in the store, and knows no HTTP.
package access

import "slices"

// Role is what a credential may do. Each role includes those before it.
type Role string

// The roles. Anyone is for routes that need no credential; no credential has it.
const (
	Anyone   Role = "anyone"
	Reader   Role = "reader"
	Node     Role = "node"
	Operator Role = "operator"
)

var ranks = []Role{Anyone, Reader, Node, Operator}

// Includes reports whether r may do all that other may. It is false if either
// is not a role.
func (r Role) Includes(other Role) bool {
	need := slices.Index(ranks, other)
	return need >= 0 && slices.Index(ranks, r) >= need
}
