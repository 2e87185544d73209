package wire

// RepairRequest asks for a repair.
type RepairRequest struct {
	Of []string `json:"of,omitempty" doc:"Compare only the ranges that one of these nodes owns."`
}
