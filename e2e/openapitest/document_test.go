package openapitest

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachKindOfWrongReplyIsCaught(t *testing.T) {
	doc, err := compile([]byte(`{
		"components": {"schemas": {"Id": {"type": "string"}}},
		"paths": {"/things/{id}": {"get": {"responses": {
			"200": {"content": {
				"application/json": {"schema": {"$ref": "#/components/schemas/Id"}},
				"text/event-stream": {"schema": {"$ref": "#/components/schemas/Id"}}}},
			"204": {},
			"default": {"content": {"application/problem+json": {"schema": {"type": "object"}}}}}}}}}`))
	require.NoError(t, err)
	op := doc.operationOf(httptest.NewRequest(http.MethodGet, "/things/a%2Fb", http.NoBody))
	check := func(status int, kind, body string) error {
		return op.check(reply{status: status, header: http.Header{"Content-Type": {kind}}, body: []byte(body)})
	}
	require.NoError(t, check(200, "application/json; charset=utf-8", `"1"`))
	require.NoError(t, check(404, "application/problem+json", `{}`))
	require.ErrorContains(t, check(200, "application/json", `1`), "want string")
	require.ErrorContains(t, check(200, "text/event-stream", "data: \"1\"\n\ndata: 1\n\n"), "want string")
	require.ErrorContains(t, check(200, "text/plain", `"1"`), "content type")
	require.ErrorContains(t, check(204, "application/json", `"1"`), "content type")
	require.ErrorContains(t, check(201, "application/problem+json", `{}`), "status")
}
