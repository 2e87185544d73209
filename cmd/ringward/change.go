package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// changeCommand makes cmd a command that changes the ring in its first argument.
// batchOf turns the arguments and flags into what is asked of that ring.
func changeCommand(cmd *cobra.Command, batchOf func(args []string) (change.Batch, error)) *cobra.Command {
	options := addChangeFlags(cmd)
	return remoteCommand(cmd, func(c *call, args []string) error {
		batch, err := batchOf(args)
		if err != nil {
			return err
		}
		return c.runChange(args[0], batch, options)
	})
}

// changeOptions are the flags of every command that changes a ring.
type changeOptions struct {
	dryRun bool
	noWait bool
	reason string
}

func addChangeFlags(cmd *cobra.Command) *changeOptions {
	var options changeOptions
	cmd.Flags().BoolVar(&options.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVar(&options.noWait, "no-wait", false, "return once the change is stored")
	cmd.Flags().StringVar(&options.reason, "reason", "", "`TEXT` to keep in the ring's history")
	return &options
}

// addForceFlags gives cmd --force, which runChange reads, and --yes.
func addForceFlags(cmd *cobra.Command) {
	cmd.Flags().Bool("force", false, "go on even where data may be lost; asks first")
	addYesFlag(cmd)
}

// addReplicasFlag lets a command that removes nodes lower replicas in the same change.
func addReplicasFlag(cmd *cobra.Command) *int {
	replicas := new(int)
	countFlag(cmd, replicas, "replicas", "owners of each key from this change on")
	return replicas
}

// runChange shows the coordinator's plan of a batch, asks first if data may be
// lost, submits the batch, and follows it to its end.
func (c *call) runChange(name string, batch change.Batch, options *changeOptions) error {
	batch.Reason = options.reason
	batch.Force, _ = c.cmd.Flags().GetBool("force") // false if the command has no such flag
	if err := batch.Validate(); err != nil {
		return usageError{err}
	}
	plan, err := c.Plan(c.ctx(), name, batch)
	if err != nil {
		return err
	}
	if options.dryRun {
		return c.printDryRun(name, plan)
	}
	if err := c.reviewPlan(name, batch, plan); err != nil {
		return err
	}
	batch.IfUID = plan.UID
	if batch.Force {
		// A forced change cannot be tied to its plan's epoch, since it must be able
		// to cut into a transition that is stuck. It is tied to the plan's risk.
		batch.AcceptRiskOf(plan)
	}

	status, err := c.submit(name, batch)
	if err != nil {
		return err
	}
	if !options.noWait {
		status, err = c.follow(name, status)
		if err != nil {
			return c.printFailure(status, err)
		}
	}
	didNothing := plan.NothingToDo && status.State == change.Done && status.Epoch == plan.Epoch
	if didNothing {
		return printResultLine(c, status, "Nothing to do: ring %s is already so, at epoch %d.", name, status.Epoch)
	}
	return c.printOutcome(name, status)
}

// reviewPlan shows a plan, and returns nil if its batch should be submitted.
func (c *call) reviewPlan(name string, batch change.Batch, plan change.Plan) error {
	var err error
	switch {
	case !c.json:
		err = render.Plan(c.out(), name, plan)
	case batch.Force: // standard output is for JSON, but the user must see what is at risk
		err = render.Plan(c.notes(), name, plan)
	}
	switch {
	case err != nil:
		return err
	case plan.Refusal != "":
		return errors.New(plan.Refusal)
	case batch.Force:
		return confirm(c.cmd, describeForce(plan))
	case batch.Resume && !plan.NothingToDo:
		return confirm(c.cmd, "resume ring "+name+" as restored, and lose whatever was written to ranges that moved after the backup")
	}
	return nil
}

func describeForce(plan change.Plan) string {
	if len(plan.AtRisk) == 0 {
		return "force the change"
	}
	atRisk := change.SpansOf(plan.AtRisk).Fraction()
	return fmt.Sprintf("force the change, which may lose the data of %s of the keys", output.Percent(atRisk))
}

// printDryRun shows a plan, and fails if the change would be refused.
func (c *call) printDryRun(name string, plan change.Plan) error {
	err := printResult(c, plan, func(w io.Writer) error { return render.DryRun(w, name, plan) })
	if err == nil && plan.Refusal != "" {
		return errors.New(plan.Refusal)
	}
	return err
}

// submit outlasts Ctrl-C, so that the user always learns whether the change was stored.
func (c *call) submit(name string, batch change.Batch) (change.Status, error) {
	if err := c.ctx().Err(); err != nil {
		return change.Status{}, errDeclined
	}
	status, err := c.Submit(context.WithoutCancel(c.ctx()), name, batch, 0)
	if err != nil && isTemporary(err) {
		err = fmt.Errorf("%w; the change may have been stored: see 'ringward status %s'", err, name)
	}
	return status, err
}

// awaitOutcome follows a change to its end, and says how it ended.
func (c *call) awaitOutcome(name string, status change.Status) error {
	status, err := c.follow(name, status)
	if err != nil {
		return c.printFailure(status, err)
	}
	return c.printOutcome(name, status)
}

// printOutcome says how a change stands. One that was aborted or has failed is an error.
func (c *call) printOutcome(name string, status change.Status) error {
	switch {
	case status.State == change.Done:
		took := output.Duration(status.Ended.Sub(status.Asked))
		return printResultLine(c, status, "Change %d is done after %s: ring %s is at epoch %d.", status.ID, took, name, status.Epoch)
	case status.State.Ended():
		return c.printFailure(status, fmt.Errorf("change %d %s: %s", status.ID, status.State, status.Error))
	}
	return printResultLine(c, status, "Change %d is %s. Follow it with 'ringward status %s %[1]d --wait'.", status.ID, status.State, name)
}

// printFailure returns err. With --json it also prints the change, so that a
// script learns its id and state.
func (c *call) printFailure(status change.Status, err error) error {
	if c.json {
		return errors.Join(err, output.JSON(c.out(), status))
	}
	return err
}

// noChange is what --json prints in place of a change, if a command had no need to make one.
type noChange struct {
	State     change.State  `json:"state"`
	Epoch     uint64        `json:"epoch"`
	WaitingOn []change.Wait `json:"waiting_on"`
}

func noChangeAt(epoch uint64) noChange {
	return noChange{State: change.Done, Epoch: epoch, WaitingOn: []change.Wait{}}
}

// noOpBatch returns a batch that leaves these members as they are. It is for a dry
// run with nothing to ask for, since the coordinator does not plan an empty batch.
func noOpBatch(members []ring.Node) change.Batch {
	var batch change.Batch
	for _, n := range members {
		batch.Update = append(batch.Update, change.Member{ID: n.ID})
	}
	return batch
}
