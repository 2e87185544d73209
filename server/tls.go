package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// reloadEvery is how soon a change to a certificate or to the credentials takes effect.
const reloadEvery = 500 * time.Millisecond

// KeyPair is a certificate that follows its files, so that renewing it needs no restart.
type KeyPair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	cert    *tls.Certificate
	readAt  time.Time
	failing bool // so that a failure is logged once
}

// LoadKeyPair reads a PEM certificate chain and its key.
func LoadKeyPair(certFile, keyFile string, log *slog.Logger) (*KeyPair, error) {
	k := &KeyPair{certFile: certFile, keyFile: keyFile, log: log}
	return k, k.load()
}

func (k *KeyPair) load() error {
	k.readAt = time.Now()
	cert, err := tls.LoadX509KeyPair(k.certFile, k.keyFile)
	if err != nil {
		return fmt.Errorf("certificate %s with key %s: %w", k.certFile, k.keyFile, err)
	}
	k.cert = &cert
	return nil
}

// Current returns the newest good certificate. Halfway through a renewal, when
// the files do not match, that is the old one.
func (k *KeyPair) Current() *tls.Certificate {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.readAt) >= reloadEvery {
		err := k.load()
		if err != nil && !k.failing {
			k.log.Warn("keeping the last good certificate", "error", err)
		}
		k.failing = err != nil
	}
	return k.cert
}
