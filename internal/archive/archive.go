// Package archive reads and writes the framing of a backup file: its format
// version, its records and its checksum. It never looks inside a record.
//
//	ringward backup format 1
//	KIND NUMBER JSON
//	…
//	sha256 HEX
//
// The checksum covers every byte before its own line.
package archive

// Format is the version of the framing and of the records.
const Format = 1

// How the first line and the last line begin.
const (
	formatPrefix   = "ringward backup format "
	checksumPrefix = "sha256 "
)

// Kind says what a record holds.
type Kind string

// A Taken comes first. Each Ring is followed by its history, which is the other kinds.
const (
	Taken      Kind = "taken"      // the time of the backup
	Ring       Kind = "ring"       // a ring's present state
	Delta      Kind = "delta"      // what one epoch changed
	Checkpoint Kind = "checkpoint" // the whole ring at a past epoch
	Entry      Kind = "entry"      // an epoch's line of history
	Ended      Kind = "ended"      // a change that has ended
)

// Omitted may stand anywhere after the Taken, and makes the backup a partial one.
// Its JSON is a string that says what was left out because it is damaged.
const Omitted Kind = "omitted"

// Credentials follows the Taken, if the store has ever had a credential. It holds their hashes.
const Credentials Kind = "credentials"

// Record is one line of a backup.
type Record struct {
	Kind Kind
	// Number is an epoch, a change's id, or in a Taken the revision of etcd.
	Number uint64
	// JSON has no line break. Read reuses its memory for the next record.
	JSON []byte
}
