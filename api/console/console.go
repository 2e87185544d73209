// Package console holds the web console's files and serves them. They contain
// no data: the page asks the REST API for everything, like any other client.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed static
var files embed.FS

// Page is the file that a visitor opens.
const Page = "index.html"

// securityPolicy lets the page load its own files and call its own server. Trusted
// Types with no policy make the browser refuse to parse any string as markup.
const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes is used in place of the host's MIME tables, which may be wrong. A
// browser will not run a module that is served as anything but JavaScript.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve answers with one file. If there is none of that name, it writes nothing
// and returns false.
func Serve(w http.ResponseWriter, r *http.Request, name string) bool {
	body, err := files.ReadFile("static/" + name)
	if err != nil {
		return false
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", securityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache") // an upgrade must not mix old modules with new
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(body)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(body))
	return true
}
