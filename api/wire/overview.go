package wire

// Overview is an epoch as a picture needs it. Its size depends on the number of
// nodes, and not on the number of ranges.
type Overview struct {
	Ring         Ring      `json:"ring"`
	Ranges       int       `json:"ranges" doc:"How many ranges the epoch has."`
	MovingRanges int       `json:"moving_ranges"`
	Outlooks     []Outlook `json:"outlooks" doc:"One for each of the ring's nodes, in the same order."`
	Flows        []Flow    `json:"flows" doc:"The largest hand-overs of the running transition, largest first."`
	MoreFlows    int       `json:"more_flows" doc:"How many smaller ones are left out."`
	Sectors      []Sector  `json:"sectors" doc:"Equal parts of the hash space, in order."`
}

// Outlook is where a node's share should be, and where it is heading.
type Outlook struct {
	Target float64 `json:"target" doc:"The share that its weight and the zone rules entitle it to; zero while it leaves."`
	After  float64 `json:"after" doc:"Its share once the running transition has ended."`
}

// Flow is what one node hands to another.
type Flow struct {
	From  string  `json:"from,omitempty" doc:"Absent where a replica is added."`
	To    string  `json:"to,omitempty" doc:"Absent where a replica is dropped."`
	Share float64 `json:"share" doc:"A fraction of the hash space."`
}

// Sector sums up the ranges in one part of the hash space.
type Sector struct {
	Owners []int   `json:"owners" doc:"The nodes that the sector's middle is read from, as indexes into the ring's nodes."`
	Moving float64 `json:"moving,omitempty" doc:"The fraction of the sector that is changing hands."`
	Down   float64 `json:"down,omitempty" doc:"The fraction that has an owner which is down."`
	Chosen float64 `json:"chosen,omitempty" doc:"The fraction that the node in the query holds or is receiving."`
}
