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
)

const bearerScheme = "bearer"

func humaConfig(version string) huma.Config {
	config := huma.DefaultConfig("Ringward", cmp.Or(version, "devel"))
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.RejectUnknownQueryParameters = true // a mistyped dry_run must not run
	format := huma.Format{Marshal: marshal, Unmarshal: unmarshal}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{bearerScheme: {
		Type: "http", Scheme: "bearer",
		Description: "Needed if the coordinator was started with credentials. Each call names the least role that may make it: reader, then node, then operator.",
	}}
	return config
}

// schemaName tells apart types that have one name in two packages.
func schemaName(t reflect.Type, hint string) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	if pkg := t.PkgPath(); strings.HasSuffix(pkg, "/ring") {
		return "Ring" + name
	}
	return name
}

// openAPIRoutes must come after all other routes.
func (s *server) openAPIRoutes() {
	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(s.huma.OpenAPI()) })
	handleRaw[struct{}, reply[json.RawMessage]](s, route{http.MethodGet, "/openapi.json", access.Anyone, "openapi", "This document"}, func(c *gin.Context) error {
		body, err := document()
		if err == nil {
			c.Data(http.StatusOK, "application/json", body)
		}
		return err
	})

	// huma does not know that the string option makes a number a string.
	schemas := s.huma.OpenAPI().Components.Schemas
	for name, schema := range schemas.Map() {
		for _, field := range reflect.VisibleFields(schemas.TypeFromRef("#/components/schemas/" + name)) {
			if property, quoted := strings.CutSuffix(field.Tag.Get("json"), ",string"); quoted {
				p := schema.Properties[property]
				*p = huma.Schema{Type: huma.TypeString, Pattern: "^[0-9]+$", Description: p.Description}
				p.PrecomputeMessages()
			}
		}
	}
}
