// Package requestkey takes a ring's key from an HTTP request, at the place that
// a --key flag names. It never reads the body.
package requestkey

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Forms lists what Parse accepts, for help texts and errors.
const Forms = "url, path:N, header:NAME, cookie:NAME or query:NAME"

// ErrMissing means that a request has nothing, or empty text, where its key should be.
var ErrMissing = errors.New("the request has no key")

type source int

const (
	fromURL source = iota
	fromPath
	fromHeader
	fromCookie
	fromQuery
)

// Spec says where in a request the key is. The zero value takes the whole URL.
type Spec struct {
	source source
	name   string
	// segment counts from 1.
	segment int
}

// token is what HTTP allows as the name of a header or a cookie.
var token = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")

// Parse reads one of Forms.
func Parse(text string) (Spec, error) {
	kind, name, hasName := strings.Cut(text, ":")
	kind = strings.ToLower(kind)
	switch {
	case kind == "url" && !hasName:
		return Spec{}, nil
	case kind == "path":
		segment, err := strconv.Atoi(name)
		if err != nil || segment < 1 {
			return Spec{}, fmt.Errorf("%.60q needs the number of a path segment: path:2 takes 42 from /users/42/cart", text)
		}
		return Spec{source: fromPath, segment: segment}, nil
	case kind == "header" && token.MatchString(name):
		return Spec{source: fromHeader, name: http.CanonicalHeaderKey(name)}, nil
	case kind == "cookie" && token.MatchString(name):
		return Spec{source: fromCookie, name: name}, nil
	case kind == "query" && name != "":
		return Spec{source: fromQuery, name: name}, nil
	}
	return Spec{}, fmt.Errorf("%.60q does not say where the key is: give %s", text, Forms)
}

// String names the place for a person, as in "the header X-User".
func (s Spec) String() string {
	switch s.source {
	case fromPath:
		return fmt.Sprintf("segment %d of the path", s.segment)
	case fromHeader:
		return "the header " + s.name
	case fromCookie:
		return "the cookie " + s.name
	case fromQuery:
		return "the query parameter " + s.name
	}
	return "the URL"
}

// Of returns a request's key. A path segment and a query parameter are percent-decoded.
// Any error but ErrMissing means that the application might find another key in the
// request than this function would, so the request must be refused.
func (s Spec) Of(r *http.Request) (key string, err error) {
	switch s.source {
	case fromURL:
		key = strings.ToLower(r.Host) + r.URL.RequestURI()
	case fromPath:
		key, err = s.inPath(r.URL.EscapedPath())
	case fromHeader:
		key, err = s.inHeader(r)
	case fromCookie:
		key = s.inCookies(r)
	case fromQuery:
		key, err = s.inQuery(r.URL.RawQuery)
	}
	if err == nil && key == "" {
		return "", fmt.Errorf("%w: put it in %s", ErrMissing, s)
	}
	return key, err
}

// inPath refuses a path whose segments a server may number otherwise. For example,
// many take /users/1/../2 for /users/2, and //users/1 for /users/1.
func (s Spec) inPath(escapedPath string) (key string, err error) {
	number, sawEmpty := 0, false
	for escaped := range strings.SplitSeq(strings.TrimPrefix(escapedPath, "/"), "/") {
		number++
		segment, err := url.PathUnescape(escaped)
		if err != nil {
			return "", err
		}
		if segment == "." || segment == ".." || sawEmpty {
			return "", fmt.Errorf(`the key is %s, so the path cannot have "." or ".." segments, or "//" before the key`, s)
		}
		sawEmpty = segment == "" && number <= s.segment
		if number == s.segment {
			key = segment
		}
	}
	return key, nil
}

func (s Spec) inHeader(r *http.Request) (string, error) {
	if s.name == "Host" { // net/http moves it out of the headers
		return strings.ToLower(r.Host), nil
	}
	return s.only(r.Header[s.name])
}

// inCookies takes the first of several cookies with the name. A browser sends several
// if they were set for different paths, and puts the most specific first.
func (s Spec) inCookies(r *http.Request) string {
	cookie, err := r.Cookie(s.name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// inQuery minds only its own parameter, whereas url.ParseQuery fails on a stray
// semicolon or percent sign in any.
func (s Spec) inQuery(rawQuery string) (string, error) {
	var values []string
	for pair := range strings.SplitSeq(rawQuery, "&") {
		escapedName, escapedValue, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(escapedName)
		if err != nil || name != s.name {
			continue
		}
		value, err := url.QueryUnescape(escapedValue)
		if err != nil {
			return "", fmt.Errorf("%s: %w", s, err)
		}
		values = append(values, value)
	}
	return s.only(values)
}

// only refuses values that differ, since servers disagree on which of them counts.
func (s Spec) only(values []string) (string, error) {
	if len(values) == 0 {
		return "", nil
	}
	if slices.ContainsFunc(values, func(value string) bool { return value != values[0] }) {
		return "", fmt.Errorf("%s is given with different values: give one key", s)
	}
	return values[0], nil
}
