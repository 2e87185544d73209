package rest

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/api/wire"
)

// This file decides where a token may go besides the URLs that a Caller was given.
// docs/discovery.md states the same rule for users. All of these must hold:
//
//  1. The list came over https with a verified certificate, or over loopback.
//  2. The coordinator that sent it was reached at the URL that it advertises. If not,
//     a balancer, a proxy or a tunnel is between, which the client must not go round.
//  3. The learned URL has the same scheme, and is on loopback only if that one is.
//  4. Each connection to it has passed the check of its certificate, if it is https,
//     and has then carried a proof that the listed coordinator is at its other end.

const (
	// maxLearned is the most URLs that a Caller keeps beside those that it was given.
	maxLearned = 16
	// connectTimeout is how long a learned coordinator may take to connect and to prove itself.
	connectTimeout = 2 * time.Second
	maxProofBytes  = 16 << 10
)

// verifiableTransport returns a client's transport, or nil if there is no telling
// whether that checks certificates, or what else it adds to a request.
func verifiableTransport(client *http.Client) *http.Transport {
	roundTripper := client.Transport
	if roundTripper == nil {
		roundTripper = http.DefaultTransport
	}
	t, ok := roundTripper.(*http.Transport)
	if !ok || t.DialTLSContext != nil || t.DialTLS != nil || t.Dial != nil { //nolint:staticcheck // net/http still obeys the old fields
		return nil
	}
	if t.TLSClientConfig != nil && t.TLSClientConfig.InsecureSkipVerify {
		return nil
	}
	return t
}

// isDirect reports whether a transport calls a URL without a proxy.
func isDirect(t *http.Transport, u *url.URL) bool {
	if t.Proxy == nil {
		return true
	}
	proxy, err := t.Proxy(&http.Request{URL: u})
	return proxy == nil && err == nil
}

// mayLearnFrom is rule 1.
func mayLearnFrom(t *http.Transport, source string) bool {
	u, err := url.Parse(source)
	return err == nil && isDirect(t, u) && (u.Scheme == "https" || wire.IsLoopback(u.Hostname()))
}

// learnable returns the URLs of a list that pass rules 2 and 3. source sent the list.
func learnable(t *http.Transport, source string, list wire.Coordinators) (urls []string) {
	reachedDirectly := slices.ContainsFunc(list.Coordinators, func(c wire.Coordinator) bool {
		return c.Self && sameEndpoint(c.URL, source)
	})
	from, err := url.Parse(source)
	if err != nil || !reachedDirectly || len(list.Key) != ed25519.PublicKeySize {
		return nil
	}
	for _, c := range list.Coordinators {
		u, err := url.Parse(c.URL)
		if err != nil || u.Hostname() == "" || c.URL != from.Scheme+"://"+u.Host {
			continue
		}
		if wire.IsLoopback(u.Hostname()) == wire.IsLoopback(from.Hostname()) && isDirect(t, u) {
			urls = append(urls, c.URL)
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// sameEndpoint reports whether two URLs are spellings of one.
func sameEndpoint(a, b string) bool { return a != "" && canonical(a) == canonical(b) }

func canonical(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return endpoint
	}
	host := strings.ToLower(u.Hostname())
	if host == "localhost" {
		host = "127.0.0.1"
	}
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return u.Scheme + "://" + net.JoinHostPort(host, port) + u.Path
}

// provenClient returns a client for one learned URL, which is rule 4. The proof is part of
// making a connection, so net/http never holds one on which a token could go astray.
func provenClient(base *http.Transport, endpoint string, key ed25519.PublicKey) *http.Client {
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		return dialProven(ctx, base, network, addr, endpoint, key)
	}
	return &http.Client{Transport: &http.Transport{
		DialContext: dial, DialTLSContext: dial, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleTimeout,
	}}
}

func dialProven(ctx context.Context, base *http.Transport, network, addr, endpoint string, key ed25519.PublicKey) (net.Conn, error) {
	dial := base.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	raw, err := dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	stopClosing := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn := raw
	if strings.HasPrefix(endpoint, "https:") {
		conn = tls.Client(raw, tlsConfigFor(base, addr)) // the first write verifies the certificate
	}
	err = askForProof(conn, endpoint, key)
	if !stopClosing() {
		return nil, fmt.Errorf("it did not prove in time that it is the listed coordinator: %w", ctx.Err())
	}
	if err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("it did not prove that it is the listed coordinator: %w", err)
	}
	return conn, nil
}

func tlsConfigFor(base *http.Transport, addr string) *tls.Config {
	config := new(tls.Config)
	if base.TLSClientConfig != nil {
		config = base.TLSClientConfig.Clone()
	}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	config.NextProtos = []string{"http/1.1"}
	return config
}

// askForProof sends no token, and leaves the connection ready for the next request.
func askForProof(conn net.Conn, endpoint string, key ed25519.PublicKey) error {
	nonce := rand.Text()
	request, err := http.NewRequest(http.MethodGet, endpoint+wire.ProofPath+"?nonce="+nonce, nil) //nolint:noctx // the caller closes conn
	if err != nil {
		return err
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProofBytes)), request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	var proof wire.Proof
	switch {
	case reply.StatusCode != http.StatusOK || json.Unmarshal(body, &proof) != nil:
		return fmt.Errorf("it answered %d with no proof", reply.StatusCode)
	case !ed25519.Verify(key, wire.ProofText(endpoint, nonce), proof.Signature):
		return errors.New("its signature is that of another cluster or another address")
	}
	return nil
}
