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
	var b change.Batch
	unlisted := make(map[string]ring.Node, len(members))
	for _, n := range members {
		unlisted[n.ID] = n
	}
	for i, m := range f.Members {
		n, member := unlisted[m.ID]
		delete(unlisted, m.ID)
		fields, differs := change.Between(n, m.Onto(n))
		// Of all values, only a list of tokens can lose its end with a whole line.
		if differs && !f.closed && i == len(f.Members)-1 && (f.midLine || fields.Tokens != nil) {
			return b, fmt.Errorf("the file may have been cut off in the midst of node %q: %s", m.ID, howToClose)
		}
		if !member {
			b.Join = append(b.Join, m)
		} else if differs {
			b.Update = append(b.Update, change.Member{ID: m.ID, Fields: fields})
		}
	}
	for _, n := range members {
		if _, gone := unlisted[n.ID]; gone {
			b.Leave = append(b.Leave, n.ID)
		}
	}
	if len(b.Leave) > 0 && !f.closed {
		return b, fmt.Errorf("the file would remove %s, but may have been cut off: %s", change.Some(b.Leave), howToClose)
	}
	return b, nil
}
