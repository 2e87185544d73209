package api

import (
	"context"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

const changePath = ringPath + "/changes/{id}"

func (s *server) changeRoutes() {
	handle(s, route{
		id: "put-node", method: http.MethodPut, path: nodePath, role: access.Node,
		summary: "Join a node, or update it",
	}, s.putNode, http.StatusAccepted)
	handle(s, route{
		id: "delete-node", method: http.MethodDelete, path: nodePath, role: access.Node,
		summary: "Make a node leave",
	}, s.deleteNode, http.StatusAccepted)
	handle(s, route{
		id: "post-change", method: http.MethodPost, path: ringPath + "/changes", role: access.Node,
		summary: "Ask for a batch of changes",
	}, s.postChange, http.StatusAccepted)
	handle(s, route{
		id: "list-changes", method: http.MethodGet, path: ringPath + "/changes", role: access.Reader,
		summary: "List the open changes, then those that have ended",
	}, s.listChanges)
	handle(s, route{
		id: "get-change", method: http.MethodGet, path: changePath, role: access.Reader,
		summary: "Read a change",
	}, s.getChange)
	handle(s, route{
		id: "abort-change", method: http.MethodPost, path: changePath + "/abort", role: access.Operator,
		summary: "Undo a change, until the cutover of its last wave",
	}, s.abortChange, http.StatusAccepted)
	s.pauseRoutes()
	s.repairRoutes()
}

// ChangeOptions is what all calls that make a change take.
type ChangeOptions struct {
	Waiting
	DryRun bool `query:"dry_run" doc:"Store nothing, and answer the plan."`
}

// WithReason is for calls whose body, if any, has no place for a reason.
type WithReason struct {
	Reason string `query:"reason" doc:"Kept in the ring's history."`
}

// AtChange names a change in a path.
type AtChange struct {
	InRing
	ID uint64 `path:"id"`
}

type putNodeInput struct {
	AtNode
	ChangeOptions
	WithReason
	Body change.Fields
}

func (s *server) putNode(ctx context.Context, in *putNodeInput) (*statusReply[outcome], error) {
	batch := change.Batch{Join: []change.Member{{ID: in.Node, Fields: in.Body}}, Reason: in.Reason}
	return s.submitOrPlan(ctx, in.Ring, in.ChangeOptions, batch)
}

type deleteNodeInput struct {
	AtNode
	ChangeOptions
	WithReason
	Force bool `query:"force" doc:"Go on even where data may be lost."`
}

func (s *server) deleteNode(ctx context.Context, in *deleteNodeInput) (*statusReply[outcome], error) {
	batch := change.Batch{Leave: []string{in.Node}, Force: in.Force, Reason: in.Reason}
	return s.submitOrPlan(ctx, in.Ring, in.ChangeOptions, batch)
}

type postChangeInput struct {
	InRing
	ChangeOptions
	Body change.Batch
}

func (s *server) postChange(ctx context.Context, in *postChangeInput) (*statusReply[outcome], error) {
	batch := in.Body
	in.Body = change.Batch{} // huma would keep it for as long as the reply waits
	return s.submitOrPlan(ctx, in.Ring, in.ChangeOptions, batch)
}

// submitOrPlan is the rest of every call that asks for a change.
func (s *server) submitOrPlan(ctx context.Context, ring string, options ChangeOptions, batch change.Batch) (*statusReply[outcome], error) {
	who := credentialOf(ctx)
	if err := who.CheckBatch(batch); err != nil {
		return nil, err
	}
	wait, err := options.duration()
	if err != nil {
		return nil, err
	}
	by := transition.Asker{Name: who.Name, Node: !who.Role.Includes(access.Operator)}
	if options.DryRun {
		plan, err := s.coordinator.Plan(ctx, ring, batch, by)
		return &statusReply[outcome]{http.StatusOK, outcome{plan: &plan}}, err
	}
	status, err := s.coordinator.Submit(ctx, ring, batch, by, wait)
	return &statusReply[outcome]{httpStatusOf(status), outcome{status: status}}, err
}

func httpStatusOf(status change.Status) int {
	if status.State.Ended() {
		return http.StatusOK
	}
	return http.StatusAccepted
}

// outcome is a change, or for a dry run a plan.
type outcome struct {
	status change.Status
	plan   *change.Plan
}

func (o outcome) MarshalJSONTo(to *jsontext.Encoder) error {
	if o.plan != nil {
		return jsonv2.MarshalEncode(to, o.plan)
	}
	return jsonv2.MarshalEncode(to, &o.status)
}

// Schema tells huma of both shapes.
func (outcome) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{
		Description: "The change: 202 while it is open, 200 once it has ended. With dry_run, the plan.",
		OneOf:       []*huma.Schema{r.Schema(reflect.TypeFor[change.Status](), allowRef, ""), r.Schema(reflect.TypeFor[change.Plan](), allowRef, "")},
	}
}

type listChangesInput struct {
	InRing
	Ended int `query:"ended" default:"100" minimum:"0" maximum:"1000" doc:"How many ended changes to list."`
}

func (s *server) listChanges(ctx context.Context, in *listChangesInput) (*reply[wire.Changes], error) {
	changes, err := s.coordinator.Changes(ctx, in.Ring, in.Ended)
	return answer(wire.Changes{Changes: changes}, err)
}

type getChangeInput struct {
	AtChange
	Waiting
}

func (s *server) getChange(ctx context.Context, in *getChangeInput) (*reply[change.Status], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	return answer(s.coordinator.Change(ctx, in.Ring, in.ID, wait))
}

type abortChangeInput struct {
	AtChange
	IfUID string `query:"if_uid" doc:"Only on the ring with this uid. A later one of the same name counts its changes from 1 again."`
}

func (s *server) abortChange(ctx context.Context, in *abortChangeInput) (*statusReply[change.Status], error) {
	state, err := s.coordinator.State(ctx, in.Ring)
	if err != nil {
		return nil, err
	}
	if err := state.CheckUID(in.IfUID); err != nil {
		return nil, err
	}
	status, err := s.coordinator.Abort(ctx, in.Ring, in.ID, credentialOf(ctx).Name)
	return &statusReply[change.Status]{httpStatusOf(status), status}, err
}
