package transition

// Coordinator is who asks for the changes that a ring makes by itself.
const Coordinator = "ringward"

// Asker is who asks for a change.
type Asker struct {
	// Name is what the ring's history records.
	Name string
	// Node says that the asker has only the role node, and is no operator.
	Node bool
}
