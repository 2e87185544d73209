package ringstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"go.etcd.io/etcd/server/v3/lease/leasehttp"
)

// The peer port is Ringward's own, not one that etcd opens. So it answers before
// etcd has started, and passes on only the paths that members need. None of them
// is etcd's client API, but raft's messages can read and write everything.
const (
	statusPath = "/ringward/v1/status"
	changePath = "/ringward/v1/change"
	// These are etcd's.
	membersPath   = "/members"
	versionPath   = "/version"
	downgradePath = "/downgrade/enabled"

	// maxPeerJSON bounds a status, a list of members, or a change.
	maxPeerJSON = 64 << 10
	// databaseTimeout is how long a member may take to receive the whole database.
	databaseTimeout = 30 * time.Minute

	checkCertificateEvery = 5 * time.Second
)

// tlsInfo names the files. etcd's transport reads the certificate again for each
// connection, and the authority only once.
func (c *cluster) tlsInfo() transport.TLSInfo {
	if c.Certs == "" {
		return transport.TLSInfo{}
	}
	return transport.TLSInfo{
		CertFile:       c.Certs.Certificate(),
		KeyFile:        c.Certs.Key(),
		TrustedCAFile:  c.Certs.Authority(),
		ClientCertAuth: true,
		MinVersion:     tls.VersionTLS13,
	}
}

// checkedCertificate is what reading this member's certificate has shown.
type checkedCertificate struct {
	at time.Time
	// expires is zero without certificates.
	expires time.Time
	err     error
}

// checkCertificateAgain notices a renewal, or files that have gone bad.
func (c *cluster) checkCertificateAgain() {
	if c.Certs == "" || time.Since(c.certificate.Load().at) < checkCertificateEvery {
		return
	}
	host, _, _ := net.SplitHostPort(c.Peer)
	expires, err := c.Certs.Check(host)
	if err != nil {
		err = fmt.Errorf("--peer-certs: %w: make a certificate with 'ringward cluster certs DIR %s', and name the folder that this prints", err, host)
	}
	c.certificate.Store(&checkedCertificate{at: time.Now(), expires: expires, err: err})
}

// prepareTLS checks the certificate, and makes the client that calls other members.
func (c *cluster) prepareTLS() error {
	c.checkCertificateAgain()
	if err := c.certificate.Load().err; err != nil {
		return err
	}
	roundTripper, err := transport.NewTransport(c.tlsInfo(), briefTimeout)
	if err != nil {
		return err
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.client = &http.Client{Transport: roundTripper, CheckRedirect: noRedirects}
	return nil
}

// listen opens the peer port.
func (c *cluster) listen() error {
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(c.Listen, c.Peer))
	if err != nil {
		return fmt.Errorf("%w: name the address to bind with --peer-listen", err)
	}
	var secure *tls.Config
	if c.Certs != "" {
		secure, err = c.tlsInfo().ServerConfig()
		if err != nil {
			return err
		}
		secure.NextProtos = []string{"http/1.1"}
	} else if !address.IP.IsLoopback() {
		return needsCerts(address.String())
	}
	listener, err := transport.NewTimeoutListener(address.String(), "http", nil, 0, rafthttp.DefaultConnWriteTimeout)
	if err != nil {
		return fmt.Errorf("%w: choose another --peer, or name the address to bind with --peer-listen", err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	c.port = &http.Server{
		Handler:           c.peerHandler(),
		ReadHeaderTimeout: callTimeout,
		ReadTimeout:       databaseTimeout,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(c.log.Handler(), slog.LevelDebug), // every TCP health probe fails its handshake
	}
	go func() { c.end(fmt.Errorf("the peer port failed: %w", c.port.Serve(listener))) }()
	return nil
}

func (c *cluster) peerHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+statusPath, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(c.status()) })
	mux.Handle("POST "+changePath, c.withEtcd(c.serveChange))
	mux.Handle("GET "+membersPath, c.withEtcd(c.serveMembers))
	mux.Handle(rafthttp.RaftPrefix, c.withEtcd(c.serveRaft))
	mux.Handle(rafthttp.RaftPrefix+"/", c.withEtcd(c.serveRaft))
	for _, path := range []string{leasehttp.LeasePrefix, leasehttp.LeaseInternalPrefix, versionPath, downgradePath} {
		mux.Handle(path, c.withEtcd(func(w http.ResponseWriter, r *http.Request) { c.etcd().handler.ServeHTTP(w, r) }))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Without TLS, a web page in a browser on this machine could reach the port.
		if r.Host != c.Peer || r.Header.Get("Origin") != "" {
			http.Error(w, "this is the peer port of the member whose --peer is "+c.Peer, http.StatusMisdirectedRequest)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (c *cluster) withEtcd(handler http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.etcd() == nil || c.life.Err() != nil {
			http.Error(w, "this member's etcd is not running", http.StatusServiceUnavailable)
			return
		}
		handler(w, r)
	})
}

// serveMembers answers only with a list that a quorum has confirmed. A new member
// takes its id from it, and an old list could give it one that has voted.
func (c *cluster) serveMembers(w http.ResponseWriter, r *http.Request) {
	if _, err := c.currentMembers(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	c.etcd().handler.ServeHTTP(w, r)
}

func (c *cluster) serveRaft(w http.ResponseWriter, r *http.Request) {
	server := c.etcd()
	sender, _ := types.IDFromString(r.Header.Get("X-Server-From"))
	senderRemoved := server.IsIDRemoved(uint64(sender))
	// A copy of a data directory from before it grew has the cluster's id, and
	// another history. It must not take the others' entries for its own.
	members := server.Cluster().Members()
	alone := len(members) == 1 && members[0].ID == server.MemberID()
	if alone && !senderRemoved {
		http.Error(w, "this member is alone in its cluster", http.StatusServiceUnavailable)
		return
	}
	server.handler.ServeHTTP(w, r)
}

// callPeer makes a request on another member's peer port. It is a POST if it has a body.
func callPeer[Reply any](ctx context.Context, c *cluster, address, path string, body []byte) (reply Reply, err error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url(address)+path, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header.Set("User-Agent", "ringward "+c.url(c.Peer))
	response, err := c.client.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxPeerJSON))
	if err != nil {
		return reply, err
	}
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("it answers %d %.200q", response.StatusCode, bytes.TrimSpace(text))
	}
	err = json.Unmarshal(text, &reply)
	return reply, err
}
