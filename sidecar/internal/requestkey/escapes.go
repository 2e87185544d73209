package requestkey

import (
	"net/url"
	"regexp"
)

// needsEscape matches what net/url does not accept in an escaped path.
var needsEscape = regexp.MustCompile(`[^A-Za-z0-9%/._~!$&'()*+,;=:@\[\]-]+`)

// KeepEscapes escapes what a client has left bare in a path, such as "|". Otherwise
// URL.EscapedPath would start again from the decoded path, in which each %2F is a slash:
// a key would end too soon, and /public/..%2Fadmin/| would go on as /public/../admin/%7C.
func KeepEscapes(u *url.URL) {
	if u.RawPath != "" {
		u.RawPath = needsEscape.ReplaceAllStringFunc(u.RawPath, url.PathEscape)
	}
}
