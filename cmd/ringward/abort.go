package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring/change"
)

func abortCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "abort RING [CHANGE]",
		Short:   "Undo a change that has not reached cutover",
		Long:    "Undo a change that has not reached cutover. CHANGE may be left out when only one is open.",
		Example: "  ringward abort store\n  ringward abort store 12",
	}
	return calling(cmd, func(c *call, args []string) error {
		id, err := c.changeMeant(args)
		if err != nil {
			return err
		}
		status, err := c.Abort(c.ctx(), args[0], id)
		if err == nil {
			status, err = c.follow(args[0], status)
		}
		if err == nil && status.State == change.Done {
			err = fmt.Errorf("change %d was done before it could be aborted: undo it with 'ringward rollback'", id)
		}
		return report(c, status, err, func(w io.Writer) error {
			say(w, "Change %d is %s: %s", id, status.State, status.Summary)
			return nil
		})
	})
}

func (c *call) changeMeant(args []string) (uint64, error) {
	if len(args) > 1 {
		return parseNumber("CHANGE", args[1], "ringward status "+args[0])
	}
	open, err := c.Changes(c.ctx(), args[0], 0)
	switch {
	case err != nil:
		return 0, err
	case len(open) == 0:
		return 0, fmt.Errorf("ring %s has no open change: to undo one that is done, use 'ringward rollback'", args[0])
	case len(open) == 1:
		return open[0].ID, nil
	}
	var list []string
	for _, status := range open {
		list = append(list, fmt.Sprintf("%d (%s)", status.ID, status.Summary))
	}
	return 0, fmt.Errorf("ring %s has %d open changes, so name one: %s", args[0], len(open), change.Some(list))
}
