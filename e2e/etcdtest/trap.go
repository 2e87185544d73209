package etcdtest

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"github.com/ringward/ringward/ringtest"
)

// grpcHeaderSize is the flag byte and the length that precede a gRPC message.
const grpcHeaderSize = 5

// Trap is a proxy to one member that can keep transactions back, as a slow
// network might. It lets every other call through.
type Trap struct {
	URL string

	member *Member
	proxy  *httputil.ReverseProxy
	// keyPrefix is nil while nothing is kept back.
	keyPrefix atomic.Pointer[string]
	// first gets the first request that is kept back.
	first chan []byte
}

// NewTrap starts a proxy, and stops it when the test ends.
func NewTrap(m *Member) *Trap {
	var plainHTTP2 http.Protocols
	plainHTTP2.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: &plainHTTP2}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: m.Addr})
	proxy.Transport = transport
	proxy.FlushInterval = -1
	proxy.ErrorLog = log.New(io.Discard, "", 0)

	trap := &Trap{member: m, proxy: proxy, first: make(chan []byte, 1)}
	server := httptest.NewUnstartedServer(http.HandlerFunc(trap.serve))
	server.Config.Protocols = &plainHTTP2
	server.Start()
	m.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	trap.URL = server.URL
	return trap
}

// Hold keeps back each transaction that names a key with this prefix. Its sender
// gets no answer.
func (t *Trap) Hold(keyPrefix string) { t.keyPrefix.Store(&keyPrefix) }

// Open lets later transactions through.
func (t *Trap) Open() { t.keyPrefix.Store(nil) }

// AwaitHeld returns the first transaction that was kept back.
func (t *Trap) AwaitHeld() *pb.TxnRequest {
	test := t.member.t
	test.Helper()
	txn := new(pb.TxnRequest)
	select {
	case body := <-t.first:
		require.NoError(test, proto.Unmarshal(body[grpcHeaderSize:], txn))
	case <-ringtest.Context(test).Done():
		require.FailNow(test, "timed out waiting for a transaction to hold")
	}
	return txn
}

// Deliver sends a transaction on to the member, and reports whether its conditions held.
func (t *Trap) Deliver(txn *pb.TxnRequest) (applied bool) {
	test := t.member.t
	test.Helper()
	reply, err := pb.NewKVClient(t.member.Client().ActiveConnection()).Txn(ringtest.Context(test), txn)
	require.NoError(test, err)
	return reply.Succeeded
}

func (t *Trap) serve(w http.ResponseWriter, r *http.Request) {
	keyPrefix := t.keyPrefix.Load()
	if keyPrefix == nil || r.URL.Path != "/etcdserverpb.KV/Txn" {
		t.proxy.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the sender has given up
	}
	if !bytes.Contains(body, []byte(*keyPrefix)) {
		r.Body = io.NopCloser(bytes.NewReader(body))
		t.proxy.ServeHTTP(w, r)
		return
	}
	select {
	case t.first <- body:
	default:
	}
	<-r.Context().Done()
}
