package openapitest

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// document is an OpenAPI 3.1 document, whose schemas are JSON Schema 2020-12.
type document struct{ operations []*operation }

type operation struct {
	ID string `json:"operationId"`
	// Responses are by status, and their Content by media type.
	Responses map[string]struct {
		Content map[string]*media `json:"content"`
	} `json:"responses"`

	method   string
	segments []string
}

type media struct {
	Schema   json.RawMessage `json:"schema"`
	compiled *jsonschema.Schema
}

type reply struct {
	status int
	header http.Header
	body   []byte
	// cut says that body is only the start of it.
	cut bool
}

// Every server in one process describes the same API.
var (
	compileOnce sync.Once
	compiled    *document
	errCompile  error
)

func documentOf(api http.Handler) (*document, error) {
	compileOnce.Do(func() {
		recorder := httptest.NewRecorder()
		request := httptest.NewRequest(http.MethodGet, "http://127.0.0.1/openapi.json", http.NoBody)
		request.RemoteAddr = "127.0.0.1:1"
		api.ServeHTTP(recorder, request)
		compiled, errCompile = compile(recorder.Body.Bytes())
	})
	return compiled, errCompile
}

func compile(text []byte) (*document, error) {
	var parsed struct {
		Paths map[string]map[string]*operation `json:"paths"`
	}
	tree, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err := errors.Join(err, json.Unmarshal(text, &parsed)); err != nil || len(parsed.Paths) == 0 {
		return nil, errors.Join(fmt.Errorf("this is no OpenAPI document: %.200s", text), err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("openapi.json", tree); err != nil {
		return nil, err
	}
	doc := new(document)
	for path, methods := range parsed.Paths {
		for method, op := range methods {
			op.method = strings.ToUpper(method)
			op.segments = strings.Split(path, "/")
			doc.operations = append(doc.operations, op)
			for status, response := range op.Responses {
				for kind, m := range response.Content {
					if m.Schema == nil {
						continue
					}
					m.compiled, err = compiler.Compile("openapi.json#" + pointer("paths", path, method, "responses", status, "content", kind, "schema"))
					if err != nil {
						return nil, err
					}
				}
			}
		}
	}
	return doc, nil
}

// pointer returns a JSON pointer as a URL's fragment has it.
func pointer(names ...string) (text string) {
	for _, name := range names {
		text += "/" + url.PathEscape(strings.ReplaceAll(name, "/", "~1"))
	}
	return text
}

func (d *document) operationOf(r *http.Request) *operation {
	matches := func(pattern, segment string) bool { return pattern == segment || strings.HasPrefix(pattern, "{") }
	for _, op := range d.operations {
		if op.method == r.Method && slices.EqualFunc(op.segments, strings.Split(r.URL.EscapedPath(), "/"), matches) {
			return op
		}
	}
	return nil
}

// keyOf returns which response describes a status. The default one is for errors alone.
func (op *operation) keyOf(status int) string {
	key := strconv.Itoa(status)
	if _, listed := op.Responses[key]; !listed && status >= http.StatusBadRequest {
		return "default"
	}
	return key
}

func (op *operation) check(got reply) error {
	response, listed := op.Responses[op.keyOf(got.status)]
	if !listed {
		return errors.New("the status is not listed")
	}
	if len(response.Content) == 0 && len(got.body) == 0 {
		return nil
	}
	kind, _, _ := mime.ParseMediaType(got.header.Get("Content-Type"))
	m := response.Content[kind]
	switch {
	case m == nil:
		return fmt.Errorf("the content type %q is not listed", kind)
	case kind == "text/event-stream" && got.header.Get("Content-Encoding") == "gzip":
		return m.checkCompressedEvents(got)
	case kind == "text/event-stream":
		return m.checkEvents(got.body)
	case strings.HasSuffix(kind, "json") && !got.cut:
		return m.checkJSON(got.body)
	}
	return nil
}

func (m *media) checkCompressedEvents(got reply) error {
	var stream []byte
	reader, err := gzip.NewReader(bytes.NewReader(got.body))
	if err == nil {
		stream, err = io.ReadAll(reader)
	}
	if err != nil && !got.cut {
		return err
	}
	return m.checkEvents(stream)
}

func (m *media) checkEvents(stream []byte) error {
	for line := range bytes.Lines(stream) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // the stream ended in the middle of an event, which a client discards
		}
		if data, isData := bytes.CutPrefix(line, []byte("data: ")); isData {
			if err := m.checkJSON(data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *media) checkJSON(text []byte) error {
	if m.compiled == nil {
		return errors.New("it has no schema")
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	return m.compiled.Validate(value)
}
