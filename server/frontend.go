package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/ringstore"
)

// frontend is where a server listens and what protects it there.
type frontend struct {
	addr    *net.TCPAddr
	keyring *access.Keyring
	keyPair *KeyPair // nil without TLS
}

// loadFrontend reads the credentials and the certificate. It opens no port. It
// resolves the address once, so that the address that is checked is the one that is bound.
func loadFrontend(config Config) (frontend, error) {
	addr, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return frontend{}, fmt.Errorf("--listen must be HOST:PORT, such as 127.0.0.1:7400: %w", err)
	}
	if err := checkProtected(config, addr); err != nil {
		return frontend{}, err
	}
	front := frontend{addr: addr, keyring: access.Empty(config.Log, isPublic(config, addr))}
	if config.CredentialsFile != "" {
		front.keyring, err = openKeyring(config)
		if err != nil {
			return frontend{}, err
		}
	}
	if config.CertFile != "" {
		front.keyPair, err = LoadKeyPair(config.CertFile, config.KeyFile, config.Log)
		if err != nil {
			return frontend{}, err
		}
	}
	return front, nil
}

// checkProtected refuses to serve other machines without credentials and TLS. Where the
// store may hold credentials, followStore looks once it is open.
func checkProtected(config Config, addr *net.TCPAddr) error {
	if (config.CertFile == "") != (config.KeyFile == "") {
		return errors.New("give both --tls-cert and --tls-key, or neither")
	}
	isExternal := len(config.Store.Endpoints) > 0
	hasCredentials := config.CredentialsFile != "" || config.FirstTokenFile != "" ||
		!isExternal && ringstore.DataDirRequiresCredentials(config.Store.DataDir)
	sharesStore := isExternal || config.Store.Cluster.Peer != ""
	if !hasCredentials && !sharesStore {
		if err := checkNeedsNoCredentials(config, addr); err != nil {
			return err
		}
	}
	if hasCredentials || isPublic(config, addr) {
		if err := checkPeersProtected(config); err != nil {
			return err
		}
	}
	hasTLS := config.CertFile != "" || config.BehindTLSProxy
	if !addr.IP.IsLoopback() && !hasTLS {
		return fmt.Errorf("other machines can reach %q, so it needs TLS: give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy provides it", config.Listen)
	}
	return nil
}

func isPublic(config Config, addr *net.TCPAddr) bool {
	return !addr.IP.IsLoopback() || config.BehindTLSProxy
}

// checkNeedsNoCredentials is for a coordinator that has none.
func checkNeedsNoCredentials(config Config, addr *net.TCPAddr) error {
	advice := howToMakeCredential("FILE") + ", and pass that file as --credentials; or have one stored with --first-token-file FILE"
	switch {
	case !addr.IP.IsLoopback():
		return fmt.Errorf("other machines can reach %q, so it needs credentials: %s", config.Listen, advice)
	case config.BehindTLSProxy:
		return fmt.Errorf("other machines can reach a coordinator behind a proxy, so it needs credentials: %s", advice)
	}
	return nil
}

// checkPeersProtected is for a coordinator that has credentials, or is to have some.
func checkPeersProtected(config Config) error {
	if config.Store.Cluster.Peer != "" && config.Store.Cluster.Certs == "" {
		return errors.New("the peer port would let anyone past the credentials, so it needs certificates: make them with 'ringward cluster certs DIR HOST...', and give each member its folder as --peer-certs")
	}
	return nil
}

// openKeyring refuses a file without credentials, since nobody could use the server.
func openKeyring(config Config) (*access.Keyring, error) {
	keyring, err := access.Open(config.CredentialsFile, config.Log)
	isEmpty := err == nil && keyring.Len() == 0
	if isEmpty || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no credential in %s: %s", config.CredentialsFile, howToMakeCredential(config.CredentialsFile))
	}
	return keyring, err
}

func howToMakeCredential(file string) string {
	return fmt.Sprintf("make one with 'ringward credential create NAME --role operator --credentials %s'", file)
}

// listen opens the port, and returns the URL at which it answers.
func (f frontend) listen(writeTimeout time.Duration) (listener net.Listener, url string, err error) {
	tcp, err := net.ListenTCP("tcp", f.addr)
	if err != nil {
		return nil, "", fmt.Errorf("%w: choose another address with --listen", err)
	}
	listener = writeTimeoutListener{tcp, writeTimeout}
	if f.keyPair == nil {
		return listener, "http://" + tcp.Addr().String(), nil
	}
	listener = tls.NewListener(listener, &tls.Config{
		MinVersion: tls.VersionTLS12,
		// Not HTTP/2. There, a stream that is not read stalls while its connection
		// goes on, so the write timeout would never notice.
		NextProtos:     []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return f.keyPair.Current(), nil },
	})
	return listener, "https://" + tcp.Addr().String(), nil
}
