// Package transition is the state machine that takes a ring from one epoch to
// the next: which changes run together, when a phase may end, when to abort,
// and whom it waits for. It does no I/O and reads no clock, so it can be
// simulated. The caller stores each Step, and shows the machine the resulting State.
//
// To follow a change through the package, read in this order:
//
//  1. State.Admit (admit.go) checks a request, and says what to store as a Change.
//  2. Machine.Next (machine.go) returns the ring's next Step. It sorts the pending
//     changes into those that are ready and those that wait (queue.go).
//  3. The ready changes that come first (class.go, groups.go) are placed (proposal.go).
//     Some of their ranges make a wave (wave.go), and its transition starts (start.go).
//  4. The machine drives it (drive.go) from phase to phase (phases.go), each time that
//     the nodes have done their part (barrier.go). A repair may cut it short (interrupt.go),
//     and so may a node that hangs (leftout.go).
//  5. If ranges are left, the changes are pending again (begun.go), and their next
//     wave aims at the same owners (target.go).
//
// State.Plan (plan.go) takes the same steps on a copy of the state. What differs
// between the handoff modes is in handoff.go. The scripts in testdata show all
// this by example.
package transition
