package main

import (
	"strconv"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/timetext"
	"github.com/ringward/ringward/ring"
)

const whenHelp = "an epoch, or a time such as 14:05 or '10m ago'"

// when is a flag or an argument that names an epoch or a time. The zero value is the present.
type when struct{ admin.When }

func (w *when) String() string { return "" }
func (w *when) Type() string   { return "WHEN" }

func (w *when) Set(text string) error {
	if epoch, err := strconv.ParseUint(text, 10, 64); err == nil && epoch > 0 {
		w.When = admin.When{Epoch: epoch}
		return nil
	}
	t, err := timetext.ParseUpTo(text, time.Now())
	w.When = admin.When{Time: t}
	return err
}

// ringAt fetches a ring. For the past, it also says which time and epoch it took.
func (c *call) ringAt(name string, at when) (*ring.Ring, error) {
	r, err := c.Snapshot(c.ctx(), name, at.When)
	if err != nil {
		return nil, err
	}
	began := output.Time(r.Time())
	switch {
	case at.Epoch != 0:
		output.Line(c.notes(), "Epoch %d (%s) began at %s.", r.Epoch(), r.Phase(), began)
	case !at.Time.IsZero():
		output.Line(c.notes(), "At %s, ring %s was in epoch %d (%s), which began at %s.", output.Time(at.Time), name, r.Epoch(), r.Phase(), began)
	}
	return r, nil
}
