package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/exchange"
)

// problemOf reads a reply that is no success.
func problemOf(reply *http.Response, endpoint, path string) *wire.Problem {
	answered := fmt.Sprintf("%s answered %d %s", endpoint, reply.StatusCode, http.StatusText(reply.StatusCode))
	if to, ok := exchange.Redirect(reply); ok {
		return &wire.Problem{Status: reply.StatusCode, Detail: fmt.Sprintf(
			"%s, a redirect to %.200s, and redirects are not followed: give the URL at which the coordinator itself answers",
			answered, strings.TrimSuffix(to, path))}
	}
	var problem wire.Problem
	_ = json.NewDecoder(io.LimitReader(reply.Body, 1<<16)).Decode(&problem) // a proxy's page is no problem document
	problem.Status = reply.StatusCode
	problem.RetryAfter = retryAfter(reply)
	problem.Detail = cmp.Or(problem.Detail, answered)
	return &problem
}

// StatusOf returns the HTTP status with which a call was refused, or zero.
func StatusOf(err error) int {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Status
	}
	return 0
}

// Final reports whether asking again would get the same answer.
func Final(err error) bool {
	status := StatusOf(err)
	switch status {
	case 0, http.StatusTooManyRequests:
		return false
	case http.StatusInsufficientStorage: // lasts until an operator makes room
		return true
	}
	return status < http.StatusInternalServerError
}

// Conclusive reports whether a call needs no other coordinator: it has succeeded,
// or they would all refuse it. A redirect is a fault of one endpoint alone.
func Conclusive(err error) bool {
	redirected := StatusOf(err)/100 == 3
	return err == nil || Final(err) && !redirected
}
