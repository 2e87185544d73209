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

const (
	nodePath   = ringPath + "/nodes/{id}"
	changePath = ringPath + "/changes/{id}"
)

func (s *server) changeRoutes() {
	handle(s, route{http.MethodPut, nodePath, access.Node, "put-node", "Join a node, or update it"}, s.putNode, http.StatusAccepted)
	handle(s, route{http.MethodDelete, nodePath, access.Node, "delete-node", "Make a node leave"}, s.deleteNode, http.StatusAccepted)
	handle(s, route{http.MethodPost, ringPath + "/changes", access.Node, "post-change", "Ask for a batch of changes"}, s.postChange, http.StatusAccepted)
	handle(s, route{http.MethodGet, ringPath + "/changes", access.Reader, "list-changes", "List the open changes, then those that have ended"}, s.listChanges)
	handle(s, route{http.MethodGet, changePath, access.Reader, "get-change", "Read a change"}, s.getChange)
	handle(s, route{http.MethodPost, changePath + "/abort", access.Operator, "abort-change", "Undo a change that has not reached cutover"}, s.abortChange, http.StatusAccepted)
}

// Changing is what all calls that make a change take.
type Changing struct {
	Waiting
	DryRun bool `query:"dry_run" doc:"Store nothing, and answer the plan."`
}

// Reasoned is for calls whose body, if any, has no place for a reason.
type Reasoned struct {
	Reason string `query:"reason" doc:"Kept in the ring's history."`
}

// AtChange names a change in a path.
type AtChange struct {
	InRing
	ID uint64 `path:"id"`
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
		OneOf:       []*huma.Schema{r.Schema(reflect.TypeFor[change.Status](), true, ""), r.Schema(reflect.TypeFor[change.Plan](), true, "")},
	}
}

func asker(ctx context.Context) transition.Asker {
	who := holder(ctx)
	return transition.Asker{Name: who.Name, Node: !who.Role.Includes(access.Operator)}
}

func (s *server) change(ctx context.Context, ring string, how Changing, batch change.Batch) (*statusReply[outcome], error) {
	if err := mayAsk(ctx, batch); err != nil {
		return nil, err
	}
	wait, err := how.duration()
	if err != nil {
		return nil, err
	}
	if how.DryRun {
		plan, err := s.coordinator.Plan(ctx, ring, batch, asker(ctx))
		return &statusReply[outcome]{http.StatusOK, outcome{plan: &plan}}, err
	}
	status, err := s.coordinator.Submit(ctx, ring, batch, asker(ctx), wait)
	if status.State.Ended() {
		return &statusReply[outcome]{http.StatusOK, outcome{status: status}}, err
	}
	return &statusReply[outcome]{http.StatusAccepted, outcome{status: status}}, err
}

func (s *server) putNode(ctx context.Context, in *struct {
	AtNode
	Changing
	Reasoned
	Body change.Fields
},
) (*statusReply[outcome], error) {
	return s.change(ctx, in.Ring, in.Changing, change.Batch{Join: []change.Member{{ID: in.Node, Fields: in.Body}}, Reason: in.Reason})
}

func (s *server) deleteNode(ctx context.Context, in *struct {
	AtNode
	Changing
	Reasoned
	Force bool `query:"force" doc:"Go on even where data may be lost."`
},
) (*statusReply[outcome], error) {
	return s.change(ctx, in.Ring, in.Changing, change.Batch{Leave: []string{in.Node}, Force: in.Force, Reason: in.Reason})
}

func (s *server) postChange(ctx context.Context, in *struct {
	InRing
	Changing
	Body change.Batch
},
) (*statusReply[outcome], error) {
	batch := in.Body
	in.Body = change.Batch{} // huma would keep it for as long as the reply waits
	return s.change(ctx, in.Ring, in.Changing, batch)
}

func (s *server) listChanges(ctx context.Context, in *struct {
	InRing
	Ended int `query:"ended" default:"100" minimum:"0" maximum:"1000" doc:"How many ended changes to list."`
},
) (*reply[wire.Changes], error) {
	changes, err := s.coordinator.Changes(ctx, in.Ring, in.Ended)
	return answer(wire.Changes{Changes: changes}, err)
}

func (s *server) getChange(ctx context.Context, in *struct {
	AtChange
	Waiting
},
) (*reply[change.Status], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	return answer(s.coordinator.Change(ctx, in.Ring, in.ID, wait))
}

func (s *server) abortChange(ctx context.Context, in *AtChange) (*statusReply[change.Status], error) {
	status, err := s.coordinator.Abort(ctx, in.Ring, in.ID, caller(ctx))
	if status.State.Ended() {
		return &statusReply[change.Status]{http.StatusOK, status}, err
	}
	return &statusReply[change.Status]{http.StatusAccepted, status}, err
}
