package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/refusal"
)

var statusOfKind = map[refusal.Kind]int{
	refusal.Invalid:     http.StatusUnprocessableEntity,
	refusal.Forbidden:   http.StatusForbidden,
	refusal.Busy:        http.StatusTooManyRequests,
	refusal.NotFound:    http.StatusNotFound,
	refusal.Conflict:    http.StatusConflict,
	refusal.Gone:        http.StatusGone,
	refusal.Locked:      http.StatusLocked,
	refusal.Limit:       http.StatusTooManyRequests,
	refusal.Unavailable: http.StatusServiceUnavailable,
	refusal.Full:        http.StatusInsufficientStorage,
}

func problem(status int, detail string) *wire.Problem {
	return &wire.Problem{Title: http.StatusText(status), Status: status, Detail: strings.ReplaceAll(detail, "\n", "; ")}
}

// fail answers with an error's problem document. huma does the same for the routes that it serves.
func (s *server) fail(c *gin.Context, err error) {
	p := s.problemOf(err)
	body, _ := json.Marshal(p)
	maps.Copy(c.Writer.Header(), p.GetHeaders())
	c.Writer.Header()["X-Content-Type-Options"] = nosniff
	c.Data(p.Status, p.ContentType(""), append(body, '\n'))
	c.Abort()
}

// problemOf chooses a status by the error's kind. An error without a kind is a fault of the coordinator's.
func (s *server) problemOf(err error) *wire.Problem {
	if p, ok := errors.AsType[*wire.Problem](err); ok {
		return p
	}
	if kind, ok := errors.AsType[refusal.Kind](err); ok {
		p := problem(statusOfKind[kind], err.Error())
		if kind == refusal.Busy {
			p.RetryAfter = time.Second
		}
		return p
	}
	s.log.Error("request failed", "error", err)
	return problem(http.StatusInternalServerError, err.Error())
}

// placeInRequest puts huma's locations, such as body.join[0].addr, into words.
var placeInRequest = strings.NewReplacer("body.", "field ", "query.", "parameter ")

// causeOf names no place for the body as a whole. That is where huma puts a value that
// cannot be decoded, such as a duration that somebody has typed into the console.
func causeOf(detail *huma.ErrorDetail) string {
	message := fmt.Sprintf("%.300s", detail.Message)
	if detail.Location == "body" {
		return message
	}
	return fmt.Sprintf("%.100s: %s", placeInRequest.Replace(detail.Location), message)
}

// validationProblem puts what huma found wrong with a request into the detail.
// It leaves the values out, which can be as large as the body.
func validationProblem(status int, summary string, errs ...error) huma.StatusError {
	const shown = 5
	var causes []string
	for _, err := range errs[:min(len(errs), shown)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			causes = append(causes, causeOf(detail))
		} else if err != nil {
			causes = append(causes, err.Error())
		}
	}
	if len(errs) > shown {
		causes = append(causes, fmt.Sprintf("and %d more", len(errs)-shown))
	}
	if len(causes) > 0 {
		summary = strings.Join(causes, "; ") + " (/openapi.json describes each request)"
	}
	return problem(status, summary)
}
