package change

import (
	"errors"
	"fmt"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

// MaxReason is the most bytes that a reason may have.
const MaxReason = 512

const maxRequestID = 64

// Validate finds what is wrong with a batch on any ring.
func (b *Batch) Validate() error { return refusal.Invalid.Wrap(b.validate()) }

func (b *Batch) validate() error {
	if b.Empty() {
		return errors.New("the batch asks for nothing: give join, update, leave, replace, replicas or rebalance")
	}
	withoutRollback := *b
	withoutRollback.Rollback = 0
	if b.Rollback != 0 && !withoutRollback.Empty() {
		return errors.New("rollback cannot be combined with other changes: send them one after the other")
	}
	if err := b.validateAcceptedLoss(); err != nil {
		return err
	}
	if err := b.validateCheck(); err != nil {
		return err
	}
	if err := b.validateCordoning(); err != nil {
		return err
	}
	if err := b.validateIDs(); err != nil {
		return err
	}
	if err := b.Pacing().Onto(ring.DefaultPace()).Validate(); err != nil {
		return err
	}
	if err := ring.CheckText("request_id", b.RequestID, maxRequestID); err != nil {
		return err
	}
	return ring.CheckText("reason", b.Reason, MaxReason)
}

func (b *Batch) validateIDs() error {
	seen := map[string]bool{}
	for _, id := range b.Nodes() {
		if err := ring.CheckID(id); err != nil {
			return err
		}
		if seen[id] {
			return fmt.Errorf("node %q is named twice in the batch: name each node once", id)
		}
		seen[id] = true
	}
	return nil
}

func (b *Batch) validateAcceptedLoss() error {
	switch {
	case b.AcceptLoss != nil && !b.Force:
		return errors.New("accept_loss limits what force may lose: add force, or leave it out")
	case b.AcceptDigest != "" && !b.Force:
		return errors.New("accept_digest limits what force may lose: add force, or leave it out")
	case b.AcceptDigest != "" && b.AcceptLoss != nil:
		return errors.New("accept_digest stands in for accept_loss: give only one of them")
	}
	for i, span := range b.AcceptLoss {
		if span.First > span.Last {
			return fmt.Errorf("accept_loss[%d] ends before it starts", i)
		}
	}
	return nil
}
