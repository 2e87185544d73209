package server

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"

	"github.com/ringward/ringward/api/access"
)

// exposure is where a server listens and what protects it there.
type exposure struct {
	addr    *net.TCPAddr
	keyring *access.Keyring // nil if no credential is asked for
	keyPair *KeyPair        // nil without TLS
}

// expose refuses to be reachable from other machines unprotected. It resolves
// the address once, so that what is judged is what is bound, and opens nothing.
func expose(config Config, log *slog.Logger) (e exposure, err error) {
	if e.addr, err = net.ResolveTCPAddr("tcp", config.Listen); err != nil {
		return e, fmt.Errorf("--listen must be HOST:PORT, such as 127.0.0.1:7400: %w", err)
	}
	const howToMake = "make one with 'ringward credential create NAME --role operator --credentials %s'"
	switch public := !e.addr.IP.IsLoopback(); {
	case (config.CertFile == "") != (config.KeyFile == ""):
		return e, errors.New("give both --tls-cert and --tls-key, or neither")
	case config.CredentialsFile == "" && public:
		return e, fmt.Errorf("other machines can reach %q, so it needs credentials: "+howToMake+", and pass that file as --credentials", config.Listen, "FILE")
	case config.CredentialsFile == "" && config.BehindTLSProxy:
		return e, fmt.Errorf("other machines can reach a coordinator behind a proxy, so it needs credentials: "+howToMake+", and pass that file as --credentials", "FILE")
	case public && config.CertFile == "" && !config.BehindTLSProxy:
		return e, fmt.Errorf("other machines can reach %q, so it needs TLS: give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy provides it", config.Listen)
	}
	if config.CredentialsFile != "" {
		e.keyring, err = access.Open(config.CredentialsFile, log)
		if errors.Is(err, fs.ErrNotExist) || err == nil && e.keyring.Len() == 0 {
			return e, fmt.Errorf("there is no credential in %s: "+howToMake, config.CredentialsFile, config.CredentialsFile)
		}
	}
	if err == nil && config.CertFile != "" {
		e.keyPair, err = LoadKeyPair(config.CertFile, config.KeyFile, log)
	}
	return e, err
}
