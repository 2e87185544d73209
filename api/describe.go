package api

import (
	"cmp"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
)

// operation begins a route's entry in the OpenAPI document.
func (s *server) operation(r route) huma.Operation {
	op := huma.Operation{
		OperationID: r.id,
		Method:      r.method,
		Path:        r.path,
		Summary:     r.summary,
		// The middleware has read the body, within its own limits.
		MaxBodyBytes:    -1,
		BodyReadTimeout: -1,
	}
	schema := s.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[wire.Problem](), allowRef, "")
	problems := map[string]*huma.MediaType{new(wire.Problem).ContentType(""): {Schema: schema}}
	op.Responses = map[string]*huma.Response{"default": {Description: "Refused or failed. The detail says why.", Content: problems}}
	if r.role == access.Anyone {
		return op
	}
	op.Security = []map[string][]string{{bearerScheme: {string(r.role)}}}
	op.Responses[strconv.Itoa(http.StatusTooManyRequests)] = &huma.Response{
		Description: "A limit has been reached.",
		Content:     problems,
		Headers: map[string]*huma.Param{
			"Retry-After": {Description: "Seconds to wait, if waiting helps.", Schema: &huma.Schema{Type: huma.TypeInteger}},
		},
	}
	return op
}

// allowRef lets huma's registry answer with a $ref to a schema, instead of a copy.
const allowRef = true

// describe fills in an operation that huma does not serve, from the same struct
// tags that huma reads. The type in has the parameters and any Body. The type out
// has the Body of a reply with status 200, whose tag contentType says if it is not JSON.
func (s *server) describe(op *huma.Operation, in, out reflect.Type) {
	schemaOf := func(field reflect.StructField) *huma.Schema {
		return huma.SchemaFromField(s.huma.OpenAPI().Components.Schemas, field, op.OperationID)
	}
	contentOf := func(body reflect.StructField) map[string]*huma.MediaType {
		contentType := cmp.Or(body.Tag.Get("contentType"), "application/json")
		return map[string]*huma.MediaType{contentType: {Schema: schemaOf(body)}}
	}
	for _, field := range reflect.VisibleFields(in) {
		if field.Name == "Body" {
			op.RequestBody = &huma.RequestBody{Required: true, Content: contentOf(field)}
		}
		for _, place := range []string{"path", "query", "header"} {
			name := field.Tag.Get(place)
			if name == "" {
				continue
			}
			schema := schemaOf(field)
			op.Parameters = append(op.Parameters, &huma.Param{
				Name: name, In: place, Required: place == "path", Description: schema.Description, Schema: schema,
			})
		}
	}
	body, _ := out.FieldByName("Body")
	op.Responses[strconv.Itoa(http.StatusOK)] = &huma.Response{Description: http.StatusText(http.StatusOK), Content: contentOf(body)}
}

// addStatus says that an operation's reply with status 200 may come with this status too.
func addStatus(op *huma.Operation, status int) {
	response := *op.Responses[strconv.Itoa(http.StatusOK)]
	response.Description = http.StatusText(status)
	op.Responses[strconv.Itoa(status)] = &response
}
