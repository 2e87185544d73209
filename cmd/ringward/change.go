package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// changing makes cmd a command that changes the ring named by its first
// argument. It shows the plan of the batch, submits it and follows it.
func changing(cmd *cobra.Command, build func(c *call, args []string) (change.Batch, error)) *cobra.Command {
	how := changeFlags(cmd)
	return calling(cmd, func(c *call, args []string) error {
		batch, err := build(c, args)
		if err != nil {
			return err
		}
		return how.carryOut(c, args[0], batch)
	})
}

// manner holds the flags of every command that changes a ring.
type manner struct {
	dryRun, noWait bool
	reason         string
}

func changeFlags(cmd *cobra.Command) *manner {
	var how manner
	cmd.Flags().BoolVar(&how.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVar(&how.noWait, "no-wait", false, "return once the change is stored")
	cmd.Flags().StringVar(&how.reason, "reason", "", "`TEXT` to keep in the ring's history")
	return &how
}

func withForce(cmd *cobra.Command) {
	cmd.Flags().Bool("force", false, "go on even where data may be lost; asks first")
	withYes(cmd)
}

// withReplicas lets a command that removes nodes lower replicas in the same change.
func withReplicas(cmd *cobra.Command) *int {
	replicas := new(int)
	countFlag(cmd, replicas, "replicas", "owners of each key from this change on")
	return replicas
}

func (how *manner) carryOut(c *call, name string, batch change.Batch) error {
	batch.Reason = how.reason
	batch.Force, _ = c.cmd.Flags().GetBool("force")
	if err := batch.Validate(); err != nil {
		return usageError{err}
	}
	plan, err := c.Plan(c.ctx(), name, batch)
	if err != nil {
		return err
	}
	if how.dryRun {
		return c.reportDryRun(name, plan)
	}
	if !c.json {
		err = printPlan(c.out(), name, plan)
	} else if batch.Force {
		err = printPlan(c.notes(), name, plan)
	}
	err = cmp.Or(err, refusalOf(plan))
	if err == nil && batch.Force {
		// A forced change cannot be tied to its plan's epoch, since it must be able
		// to cut into a transition that is stuck. It is tied to the plan's risk.
		batch.AcceptRiskOf(plan)
		err = c.confirmForce(change.SpansOf(plan.AtRisk))
	} else if err == nil && batch.Resume && !plan.NothingToDo {
		err = confirm(c.cmd, "resume ring "+name+" as restored, and lose whatever was written to ranges that moved after the backup")
	}
	if err != nil {
		return err
	}
	status, err := c.submit(name, batch)
	if err != nil {
		return err
	}
	if plan.NothingToDo && !how.noWait {
		status, err = c.follow(name, status)
	}
	if err == nil && plan.NothingToDo && status.State == change.Done && status.Epoch == plan.Epoch && !c.json {
		say(c.out(), "Nothing to do: ring %s is already so, at epoch %d.", name, status.Epoch)
		return nil
	}
	return c.conclude(name, status, !how.noWait)
}

func (c *call) confirmForce(atRisk ring.Spans) error {
	action := "force the change"
	if len(atRisk) > 0 {
		action += fmt.Sprintf(", which may lose the data of %s of the keys", percent(atRisk.Fraction()))
	}
	return confirm(c.cmd, action)
}

// submit outlasts Ctrl-C, so that the user always learns whether the change was stored.
func (c *call) submit(name string, batch change.Batch) (change.Status, error) {
	if err := c.ctx().Err(); err != nil {
		return change.Status{}, errDeclined
	}
	status, err := c.Submit(context.WithoutCancel(c.ctx()), name, batch, 0)
	if err != nil && passing(err) {
		err = fmt.Errorf("%w; the change may have been stored: see 'ringward status %s'", err, name)
	}
	return status, err
}

// conclude reports how a change ends or, without wait, how it stands.
func (c *call) conclude(name string, status change.Status, wait bool) (err error) {
	if wait {
		status, err = c.follow(name, status)
	}
	if err == nil && status.State.Ended() && status.State != change.Done {
		err = fmt.Errorf("change %d %s: %s", status.ID, status.State, status.Error)
	}
	switch {
	case c.json:
		err = errors.Join(err, printJSON(c.out(), status))
	case err != nil:
	case status.State == change.Done:
		say(c.out(), "Change %d is done after %s: ring %s is at epoch %d.", status.ID, brief(status.Ended.Sub(status.Asked)), name, status.Epoch)
	default:
		say(c.out(), "Change %d is %s. Follow it with 'ringward status %s %[1]d --wait'.", status.ID, status.State, name)
	}
	return err
}
