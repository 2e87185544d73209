package node_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

func TestKeysAndIDsStayText(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(2))
	f.join(`a&node=b "é"/%41`, "unix:/run/app.sock")
	odd := []string{"", " a ", "a", "a&op=write", "a\r\nX-Other: 1", "\x00\xff", "%00", "a+b", "a b", "a;b", "ключ"}
	for i, key := range odd {
		f.write(key, i+1)
	}
	f.join("c")
	for i, key := range odd {
		require.Equal(t, i+1, f.read(key), "%q", key)
	}
}

func TestTheGuardRefusesWhatWasRoutedOtherwise(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.join("a")[0]
	owner, _ := f.latest().Owner("key")
	valid := guard.NewTicket(f.latest(), owner, "key", guard.Read)
	for text, alter := range map[string]func(*guard.Ticket){
		"another node":     func(t *guard.Ticket) { t.Node = "b" },
		"another ring":     func(t *guard.Ticket) { t.UID = "other" },
		"at epoch 2":       func(t *guard.Ticket) { t.Version-- },
		"has yet to reach": func(t *guard.Ticket) { t.Version++ },
	} {
		ticket := valid
		alter(&ticket)
		_, err := f.send(f.ctx, ticket, record{})
		require.ErrorAs(t, err, new(*guard.Refusal))
		require.ErrorContains(t, err, text)
	}
	for _, op := range []guard.Op{0, guard.Forward, guard.Read | guard.Write} {
		ticket := valid
		ticket.Op = op
		_, err := a.Admit(f.ctx, ticket)
		require.ErrorContains(t, err, "does not serve that")
	}
	for _, path := range []string{"/kv", "/ringward/v1/copy", "/ringward/v1/forward"} {
		reply, err := f.http.Post(a.server.URL+path, "", nil)
		require.NoError(t, err)
		reply.Body.Close()
		require.Equal(t, http.StatusBadRequest, reply.StatusCode)
	}
	valid.Op = guard.Write
	get, err := valid.NewRequest(f.ctx, http.MethodGet, "/kv", nil)
	require.NoError(t, err)
	_, err = valid.Do(f.http, get) //nolint:bodyclose // nothing is sent
	require.ErrorContains(t, err, "cannot carry a write")
}

func TestTheGuardAllocatesNothing(t *testing.T) {
	f := newFleet(t, exclusive())
	a := f.join("a")[0]
	f.write("key", 1)
	ticket := guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Read)
	var failure error
	require.Zero(t, testing.AllocsPerRun(100_000, func() {
		request, err := a.Admit(f.ctx, ticket)
		failure = errors.Join(failure, err, request.Done())
	}))
	require.NoError(t, failure)
}
