package guard_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
)

// unmarkedNode has no keys, and never sends guard.HandledHeader, like a node of
// the first release. It counts the requests that it admits.
type unmarkedNode struct{ admitted atomic.Int32 }

func (n *unmarkedNode) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ticket, err := guard.TicketOf(r)
	if err != nil || ticket.UID != "uid" || ticket.Node != "a" {
		guard.WriteError(w, &guard.Refusal{Reason: "another node has this address"})
		return
	}
	n.admitted.Add(1)
	http.Error(w, "no such key", http.StatusNotFound)
}

// askForKey returns the body of an answer that counts. Its client has only one
// connection, so a second request must not wait for the first one's body.
func askForKey(t *testing.T, node http.Handler, op guard.Op) (string, error) {
	server := httptest.NewServer(node)
	defer server.Close()
	client := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
	defer client.CloseIdleConnections()

	ticket := guard.Ticket{UID: "uid", Node: "a", Addr: server.URL, Key: "key", Op: op}
	request, err := ticket.NewRequest(t.Context(), http.MethodPost, "/", strings.NewReader("a query"))
	require.NoError(t, err)
	reply, err := ticket.Do(client, request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return string(body), err
}

func TestANodeThatMarksNoAnswerCanSayThatAKeyIsNotFound(t *testing.T) {
	var node unmarkedNode
	body, err := askForKey(t, &node, guard.Read)
	require.NoError(t, err)
	require.Equal(t, "no such key\n", body)
	require.EqualValues(t, 1, node.admitted.Load(), "the handler runs once")

	_, err = askForKey(t, &node, guard.Write)
	require.ErrorAs(t, err, new(*guard.StatusError), "a write's 404 never counts")
}

// notFoundOnce answers 404 as a proxy does that has lost its route, and passes
// the later requests on.
func notFoundOnce(later http.HandlerFunc) http.HandlerFunc {
	var asked atomic.Bool
	return func(w http.ResponseWriter, r *http.Request) {
		if asked.Swap(true) {
			later(w, r)
			return
		}
		http.NotFound(w, r)
	}
}

func TestA404ThatNoHandlerGaveNeverCounts(t *testing.T) {
	for name, front := range map[string]http.HandlerFunc{
		"no route to the node": http.NotFound,
		"a mux behind a guard that marks its answers": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(guard.HandledHeader, "0")
			http.NotFound(w, r)
		},
		"a proxy in front of a guard that marks its answers": notFoundOnce(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(guard.HandledHeader, "0")
			guard.WriteError(w, &guard.Refusal{})
		}),
	} {
		_, err := askForKey(t, front, guard.Read)
		require.ErrorContains(t, err, "answered 404 Not Found", name)
	}
}

func TestAnUnmarked404ThatCannotBeCheckedIsALostAnswer(t *testing.T) {
	stops := notFoundOnce(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err := askForKey(t, stops, guard.Read)
	require.ErrorIs(t, err, guard.ErrUnknown)
}
