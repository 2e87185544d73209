// Package peercert makes and checks the certificates with which the members of a
// cluster know each other. Whoever holds one can read and change all that the
// cluster stores, so their authority must sign nothing else.
package peercert

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// Dir is a directory with one member's certificate. Its files are named as in a
// Kubernetes secret for TLS.
type Dir string

// Authority is the file with the certificates to trust.
func (d Dir) Authority() string { return filepath.Join(string(d), "ca.crt") }

// Certificate is the file with the member's own certificate.
func (d Dir) Certificate() string { return filepath.Join(string(d), "tls.crt") }

// Key is the file with that certificate's key.
func (d Dir) Key() string { return filepath.Join(string(d), "tls.key") }

// Check says why the other members would refuse this one at host. Otherwise it
// returns when the certificate or its authority expires, whichever is first.
func (d Dir) Check(host string) (expires time.Time, err error) {
	trusted, err := os.ReadFile(d.Authority())
	if err != nil {
		return expires, err
	}
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	if !options.Roots.AppendCertsFromPEM(trusted) {
		return expires, fmt.Errorf("%s holds no PEM certificate", d.Authority())
	}
	pair, err := tls.LoadX509KeyPair(d.Certificate(), d.Key())
	if err != nil {
		return expires, fmt.Errorf("%s with %s: %w", d.Certificate(), d.Key(), err)
	}
	for _, der := range pair.Certificate[1:] {
		intermediate, err := x509.ParseCertificate(der)
		if err != nil {
			return expires, fmt.Errorf("%s: %w", d.Certificate(), err)
		}
		options.Intermediates.AddCert(intermediate)
	}

	expires = pair.Leaf.NotAfter
	for _, usage := range usages {
		options.KeyUsages = []x509.ExtKeyUsage{usage} // given several, Verify is content with one
		chains, err := pair.Leaf.Verify(options)
		if err != nil {
			return time.Time{}, fmt.Errorf("%s: %w", d.Certificate(), err)
		}
		for _, signer := range chains[0] {
			if signer.NotAfter.Before(expires) {
				expires = signer.NotAfter
			}
		}
	}
	return expires, nil
}

// A member both takes calls and makes them.
var usages = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
