package main

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring/health"
)

// stoppablePoll bounds how late a new reason to wait is shown. A yes comes at once,
// since the coordinator holds each request until then or for this long.
const stoppablePoll = 2 * time.Second

var errNotStoppable = errors.New("not stoppable now: --wait waits until it is")

func stoppableCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stoppable RING [ID...]",
		Short: "Say whether nodes can stop now with every key still served",
		Long: `Say whether nodes can all stop now with every key still served.
The exit status is 0 if they can, and 1 if they cannot or no answer came.

It reserves nothing. Two scripts that ask about different nodes at once may both
get a yes, so let one script do the stopping, or ask about all the nodes together.`,
		Example: `  ringward stoppable store n1 --wait && systemctl restart store
  ringward stoppable store --zone b`,
	}
	zone := addZoneFlag(cmd)
	wait := cmd.Flags().Bool("wait", false, "wait until they can stop")
	return remoteCommand(cmd, func(c *call, args []string) error {
		stop := health.Stop{Nodes: args[1:], Zone: *zone}
		if err := checkIDsOrZone(stop.Nodes, stop.Zone); err != nil {
			return err
		}
		verdict, err := c.Stoppable(c.ctx(), args[0], stop, 0)
		if *wait {
			verdict, err = c.awaitStoppable(args[0], stop, verdict, err)
		}
		if err != nil {
			return err
		}
		err = printResult(c, verdict, func(w io.Writer) error {
			render.Verdict(w, verdict)
			return nil
		})
		if err == nil && !verdict.Stoppable {
			return errNotStoppable
		}
		return err
	})
}

// awaitStoppable goes on from a first answer until there is a yes, and waits out
// coordinator outages. It says what it waits for whenever that changes.
func (c *call) awaitStoppable(name string, stop health.Stop, verdict health.Verdict, err error) (health.Verdict, error) {
	var shown string
	show := func(why string) {
		if why != shown {
			output.Line(c.notes(), "Waiting: %s", why)
		}
		shown = why
	}
	for {
		switch {
		case err == nil && verdict.Stoppable:
			return verdict, nil
		case err == nil:
			show(strings.Join(verdict.Reasons, " "))
		case c.ctx().Err() != nil || !isTemporary(err):
			return verdict, err
		default:
			show(err.Error())
			select {
			case <-time.After(pollInterval):
			case <-c.ctx().Done():
			}
		}
		verdict, err = c.Stoppable(c.ctx(), name, stop, stoppablePoll)
	}
}
