package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

// The structs here are parts of handlers' inputs. Their names are exported only
// because huma ignores an embedded struct whose name is not.

// InRing names a ring in a path.
type InRing struct {
	Ring string `path:"ring"`
}

// AtNode names a node in a path.
type AtNode struct {
	InRing
	Node string `path:"id" doc:"Percent-encoded."`
}

// Waiting lets a reply be held.
type Waiting struct {
	Wait string `query:"wait" example:"30s" doc:"Hold the reply for at most this long, up to 10m."`
}

func (w Waiting) duration() (time.Duration, error) {
	if w.Wait == "" {
		return 0, nil
	}
	var wait ring.Duration
	if err := wait.UnmarshalText([]byte(w.Wait)); err != nil {
		return 0, refusal.Invalid.Errorf("wait: %w", err)
	}
	if wait < 0 {
		return 0, refusal.Invalid.Errorf("wait must not be negative, as %s is", wait)
	}
	return min(time.Duration(wait), wire.MaxWait), nil
}

// When picks a past epoch.
type When struct {
	Epoch uint64    `query:"epoch" minimum:"1" doc:"Answer from this epoch."`
	At    time.Time `query:"at" doc:"Answer from the epoch that was current at this RFC 3339 time."`
}

// orZero returns an optional body, or an empty one.
func orZero[T any](body *T) (value T) {
	if body != nil {
		value = *body
	}
	return value
}

// unmarshal is json.Unmarshal for what people send. It skips the byte order
// mark that editors put in files, and refuses what json would silently turn
// into something else.
func unmarshal(data []byte, v any) error {
	data = withoutBOM(data)
	if !utf8.Valid(data) {
		return errors.New("the body is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("the body goes on after its JSON value")
	}
	// huma decodes a body twice: into an any to validate it, and then into its type.
	if tree, validating := v.(*any); validating && hasNullWeight(*tree) {
		return errors.New("weight must be a positive number, not null")
	}
	return nil
}

// hasNullWeight finds what JavaScript makes of a weight that is not a number. Any
// other null counts as an omitted field.
func hasNullWeight(tree any) bool {
	switch tree := tree.(type) {
	case []any:
		return slices.ContainsFunc(tree, hasNullWeight)
	case map[string]any:
		for name, value := range tree {
			isNullWeight := value == nil && strings.EqualFold(name, "weight")
			if isNullWeight || hasNullWeight(value) {
				return true
			}
		}
	}
	return false
}
