package api

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/ring"
)

const bearerScheme = "bearer"

func humaConfig(version string) huma.Config {
	config := huma.DefaultConfig("Ringward", cmp.Or(version, "devel"))
	// huma must add no routes of its own, which would have no role, and no $schema links to replies.
	config.OpenAPIPath = ""
	config.DocsPath = ""
	config.SchemasPath = ""
	config.CreateHooks = nil
	config.RejectUnknownQueryParameters = true // a mistyped dry_run must not run
	format := huma.Format{Marshal: marshal, Unmarshal: unmarshal}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[ring.Rate](), reflect.TypeFor[rateSchema]())
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{bearerScheme: {
		Type: "http", Scheme: "bearer",
		Description: "Needed if the coordinator was started with credentials. Each call names the least role that may make it: reader, then node, then operator.",
	}}
	return config
}

// rateSchema describes a ring.Rate, which is read from a number or from text.
type rateSchema struct{}

func (rateSchema) Schema(huma.Registry) *huma.Schema {
	schema := &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeNumber}, {Type: huma.TypeString}}}
	schema.PrecomputeMessages()
	return schema
}

// schemaName tells apart types that have one name in two packages.
func schemaName(t reflect.Type, hint string) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	if strings.HasSuffix(t.PkgPath(), "/ring") {
		return "Ring" + name
	}
	if strings.HasSuffix(t.PkgPath(), "/ring/health") {
		return "Health" + name
	}
	return name
}

// openAPIRoutes must come after all other routes.
func (s *server) openAPIRoutes() {
	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(s.huma.OpenAPI()) })
	serve := func(c *gin.Context) error {
		body, err := document()
		if err != nil {
			return err
		}
		c.Data(http.StatusOK, "application/json", body)
		return nil
	}
	handleRaw[struct{}, reply[json.RawMessage]](s, route{
		id: "openapi", method: http.MethodGet, path: "/openapi.json", role: access.Anyone,
		summary: "This document",
	}, serve)
	describeQuotedNumbers(s.huma.OpenAPI().Components.Schemas)
}

// describeQuotedNumbers corrects the schema of each field whose tag is like
// json:"id,string". huma does not know that the option makes a number a string.
func describeQuotedNumbers(schemas huma.Registry) {
	for name, schema := range schemas.Map() {
		for _, field := range reflect.VisibleFields(schemas.TypeFromRef("#/components/schemas/" + name)) {
			jsonName, _, quoted := strings.Cut(field.Tag.Get("json"), ",string")
			if !quoted {
				continue
			}
			property := schema.Properties[jsonName]
			*property = huma.Schema{Type: huma.TypeString, Pattern: "^[0-9]+$", Description: property.Description}
			property.PrecomputeMessages()
		}
	}
}
