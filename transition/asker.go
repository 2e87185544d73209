package transition

// Asker is who asks for a change.
type Asker struct {
	// Name is what the ring's history records.
	Name string
	// Node says that the asker has only the role node, and is no operator.
	Node bool
}
