package wire

// Identity is who the coordinator takes the caller for.
type Identity struct {
	Name  string   `json:"name" doc:"As history records it: the credential's name or, where the coordinator asks for none, the caller's address."`
	Role  string   `json:"role" enum:"reader,node,operator"`
	Rings []string `json:"rings" doc:"The rings that the credential is limited to. Empty means all."`
	Nodes []string `json:"nodes,omitempty" doc:"The node ids that the credential is tied to; a last * stands for any ending. Absent if it is not tied."`
}
