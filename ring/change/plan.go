package change

// Plan is all that a batch would do. Whoever shows it needs nothing else.
type Plan struct {
	UID      string   `json:"uid" doc:"The ring's. Send it as if_uid."`
	Epoch    uint64   `json:"epoch"`
	Summary  string   `json:"summary" doc:"What was asked for, in a few words."`
	Effects  []Effect `json:"effects" doc:"Every difference in members and settings that the change would make."`
	Moved    float64  `json:"moved" doc:"The fraction of all replicas that would be copied."`
	Least    float64  `json:"least" doc:"A lower bound for moved."`
	MaxMoved float64  `json:"max_moved" doc:"What moved may come to if the change has to wait. Send it in within, with the effects."`
	Outcome  string   `json:"outcome" doc:"A sentence on how much would be copied, or why nothing would happen."`
	Nodes    []Share  `json:"nodes"`

	AtRisk       []Assignment `json:"at_risk" doc:"Ranges of which too few owners are up to be sure of their data, or that no node would keep. A forced change does not count on the nodes that it removes."`
	Risk         string       `json:"risk,omitempty" doc:"A sentence that sums up at_risk."`
	AtRiskDigest string       `json:"at_risk_digest,omitempty" doc:"Present when at_risk is too long to send back as accept_loss. Send this as accept_digest instead."`
	WaitingOn    []Wait       `json:"waiting_on,omitempty" doc:"What the change would have to wait for."`
	Notes        []string     `json:"notes,omitempty"`

	NotMembers  []string `json:"not_members,omitempty" doc:"The ids to remove that are no members. They are among the notes too."`
	NothingToDo bool     `json:"nothing_to_do,omitempty" doc:"The ring is already as asked."`
	UnderWay    uint64   `json:"under_way,string,omitempty" doc:"The open change that does what was asked. Submitting would answer it."`
	Refusal     string   `json:"refusal,omitempty" doc:"The error with which submitting would be refused. It is among the notes too."`
	Exact       bool     `json:"exact" doc:"No other change is in the way, so the batch may be submitted with if_epoch."`
}

// EffectKind is what an effect does.
type EffectKind string

// The kinds of effect.
const (
	Joins     EffectKind = "join"     // Node becomes a member, at the address To
	Leaves    EffectKind = "leave"    // Node is removed
	Replaced  EffectKind = "replace"  // Node is removed, and the node To takes its ranges
	Rebuilt   EffectKind = "rebuild"  // Node copies its ranges to its new disk
	Updates   EffectKind = "update"   // a Field of Node changes; for one that joins, from its default
	Cordons   EffectKind = "cordon"   // Node gets no new ranges
	Drains    EffectKind = "drain"    // Node is cordoned, and gives up all its ranges
	Uncordons EffectKind = "uncordon" // Node may be given ranges again
	Sets      EffectKind = "setting"  // the setting Field changes
	Resumes   EffectKind = "resume"   // the hold after a restore ends
	Drops     EffectKind = "drop"     // some keys that have From copies are left with To
	Empties   EffectKind = "empty"    // no member is left
)

// Effect is one difference between a ring before and after a change.
type Effect struct {
	Kind  EffectKind `json:"kind" enum:"join,leave,replace,rebuild,update,cordon,drain,uncordon,setting,resume,drop,empty"`
	Node  string     `json:"node,omitempty"`
	Field string     `json:"field,omitempty" doc:"The name of a node's field or of a setting."`
	From  string     `json:"from,omitempty"`
	To    string     `json:"to,omitempty"`
	Text  string     `json:"text" doc:"The effect in words: those that follow the node's id, or else a whole sentence."`
}

// Share is the fraction of the hash space that a node holds before and after.
type Share struct {
	ID     string  `json:"id"`
	Before float64 `json:"before"`
	After  float64 `json:"after"`
}
