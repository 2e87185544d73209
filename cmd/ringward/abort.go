package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring/change"
)

func abortCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "abort RING [CHANGE]",
		Short:   "Undo a change that is not done yet",
		Long:    "Undo a change, until the cutover of its last wave. Its finished waves are taken back, which copies their data again. CHANGE may be left out when only one is open.",
		Example: "  ringward abort store\n  ringward abort store 12",
	}
	return remoteCommand(cmd, func(c *call, args []string) error {
		name := args[0]
		id, err := c.changeToAbort(name, args[1:])
		if err != nil {
			return err
		}
		status, err := c.Abort(c.ctx(), name, id)
		if err != nil {
			return err
		}
		status, err = c.follow(name, status)
		if err != nil {
			return err
		}
		if status.State == change.Done {
			return fmt.Errorf("change %d was done before it could be aborted: undo it with 'ringward rollback'", id)
		}
		return printResultLine(c, status, "Change %d is %s: %s", id, status.State, status.Summary)
	})
}

// changeToAbort returns the change that the user named, or else the only open one.
func (c *call) changeToAbort(name string, named []string) (uint64, error) {
	if len(named) > 0 {
		return parseChangeID(name, named[0])
	}
	open, err := c.openChanges(c.ctx(), name)
	switch {
	case err != nil:
		return 0, err
	case len(open) == 0:
		return 0, fmt.Errorf("ring %s has no open change: to undo one that is done, use 'ringward rollback'", name)
	case len(open) == 1:
		return open[0].ID, nil
	}
	var choices []string
	for _, status := range open {
		choices = append(choices, fmt.Sprintf("%d (%s)", status.ID, status.Summary))
	}
	return 0, fmt.Errorf("ring %s has %d open changes, so name one: %s", name, len(open), change.Some(choices))
}
