package api

import (
	"cmp"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ringward/ringward/api/wire"
)

// describe fills in an operation that huma does not serve. It reads the same
// struct tags as huma: in has the parameters and any Body, and out has the Body
// of a reply with status 200, whose tag contentType says if that is not JSON.
func (s *server) describe(op *huma.Operation, in, out reflect.Type) {
	schemas := s.huma.OpenAPI().Components.Schemas
	content := func(body reflect.StructField) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{cmp.Or(body.Tag.Get("contentType"), "application/json"): {Schema: huma.SchemaFromField(schemas, body, op.OperationID)}}
	}
	for _, field := range reflect.VisibleFields(in) {
		if field.Name == "Body" {
			op.RequestBody = &huma.RequestBody{Required: true, Content: content(field)}
		}
		for _, place := range []string{"path", "query", "header"} {
			if name := field.Tag.Get(place); name != "" {
				schema := huma.SchemaFromField(schemas, field, op.OperationID)
				op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: place, Required: place == "path", Description: schema.Description, Schema: schema})
			}
		}
	}
	body, _ := out.FieldByName("Body")
	op.Responses[strconv.Itoa(http.StatusOK)] = &huma.Response{Description: http.StatusText(http.StatusOK), Content: content(body)}
}

// alsoAnswers says that an operation's reply with status 200 may have these statuses too.
func alsoAnswers(op *huma.Operation, statuses []int) {
	for _, status := range statuses {
		reply := *op.Responses[strconv.Itoa(http.StatusOK)]
		reply.Description = http.StatusText(status)
		op.Responses[strconv.Itoa(status)] = &reply
	}
}

// refusals returns the replies that are not a success. Every call that needs a
// role can be told to come back later.
func (s *server) refusals(needsRole bool) map[string]*huma.Response {
	schema := s.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[wire.Problem](), true, "")
	content := map[string]*huma.MediaType{new(wire.Problem).ContentType(""): {Schema: schema}}
	replies := map[string]*huma.Response{"default": {Description: "Refused or failed. The detail says why.", Content: content}}
	if needsRole {
		replies[strconv.Itoa(http.StatusTooManyRequests)] = &huma.Response{
			Description: "A limit has been reached.", Content: content,
			Headers: map[string]*huma.Param{"Retry-After": {Description: "Seconds to wait, if waiting helps.", Schema: &huma.Schema{Type: huma.TypeInteger}}},
		}
	}
	return replies
}
