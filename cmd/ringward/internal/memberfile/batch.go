package memberfile

import (
	"fmt"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

const howToClose = `if the file is whole, add a last line "..." to show where it ends`

// Batch returns what makes these members equal to the file. It is empty if they
// are. A field that the file leaves out keeps its value.
func (f *File) Batch(members []ring.Node) (change.Batch, error) {
	unlisted := make(map[string]ring.Node, len(members))
	for _, n := range members {
		unlisted[n.ID] = n
	}

	var batch change.Batch
	for i, listed := range f.members {
		present, isMember := unlisted[listed.ID]
		delete(unlisted, listed.ID)
		changed, differs := change.Between(present, listed.Onto(present))
		isLast := i == len(f.members)-1
		if differs && isLast && f.mayEndInsideValue(changed) {
			return change.Batch{}, fmt.Errorf("the file may have been cut off in the midst of node %q: %s", listed.ID, howToClose)
		}
		if !isMember {
			batch.Join = append(batch.Join, listed)
		} else if differs {
			batch.Update = append(batch.Update, change.Member{ID: listed.ID, Fields: changed})
		}
	}

	for _, n := range members {
		if _, isUnlisted := unlisted[n.ID]; isUnlisted {
			batch.Leave = append(batch.Leave, n.ID)
		}
	}
	if len(batch.Leave) > 0 && !f.closed {
		return change.Batch{}, fmt.Errorf("the file would remove %s, but may have been cut off: %s", change.Some(batch.Leave), howToClose)
	}
	return batch, nil
}

// mayEndInsideValue reports whether a changed field of the last member may be only
// the start of what was meant. A cut in mid-line can turn "weight: 12" into
// "weight: 1". A cut between two lines can shorten only a list of tokens.
func (f *File) mayEndInsideValue(changed change.Fields) bool {
	return !f.closed && (f.endsInMidLine || changed.Tokens != nil)
}
