// Package openapitest fails a test whose coordinator sends a reply that its own
// /openapi.json does not describe. It never alters a reply.
package openapitest

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/server"
)

// maxBody is the longest body that is checked. A longer one's status and type still are.
const maxBody = 1 << 20

// Checker checks the replies of one test's server.
type Checker struct {
	t *testing.T

	mu   sync.Mutex
	seen map[string]bool
}

// New returns a checker to install.
func New(t *testing.T) *Checker { return &Checker{t: t, seen: map[string]bool{}} }

// Install is for ringtest.Start.
func (c *Checker) Install(config *server.Config) { config.Wrap = c.wrap }

func (c *Checker) wrap(api http.Handler) http.Handler {
	doc, err := documentOf(api)
	require.NoError(c.t, err)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kept := &keeper{ResponseWriter: w}
		api.ServeHTTP(kept, r)
		c.check(doc.operationOf(r), r, reply{status: cmp.Or(kept.status, http.StatusOK), header: w.Header(), body: kept.body.Bytes(), cut: kept.cut})
	})
}

func (c *Checker) check(op *operation, r *http.Request, got reply) {
	if op == nil {
		return // the console's files, or a path that does not exist
	}
	if err := op.check(got); err != nil {
		c.t.Errorf("the reply %d to %s %.200s is not as /openapi.json says: %v\n%.500s", got.status, r.Method, r.URL, err, got.body)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen[op.ID+" "+op.keyOf(got.status)] = true
}

// Unseen returns the document's successful replies that the server has yet to
// finish sending, each as an operation's id and a status.
func (c *Checker) Unseen() (unseen []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, op := range compiled.operations {
		for status := range op.Responses {
			if name := op.ID + " " + status; status[0] == '2' && !c.seen[name] {
				unseen = append(unseen, name)
			}
		}
	}
	slices.Sort(unseen)
	return unseen
}

// keeper keeps a copy of what is written.
type keeper struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
	cut    bool
}

func (k *keeper) WriteHeader(status int) {
	k.status = status
	k.ResponseWriter.WriteHeader(status)
}

func (k *keeper) Write(data []byte) (int, error) {
	k.cut = k.cut || k.body.Len()+len(data) > maxBody
	if !k.cut {
		k.body.Write(data)
	}
	n, err := k.ResponseWriter.Write(data)
	k.cut = k.cut || err != nil // the client has gone, and the rest is never written
	return n, err
}

func (k *keeper) Unwrap() http.ResponseWriter { return k.ResponseWriter }
