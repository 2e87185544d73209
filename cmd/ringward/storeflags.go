package main

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/server"
)

// storeFlags say which etcd to use.
type storeFlags struct {
	flags *pflag.FlagSet
	// store has the flags that go into the config as they are.
	store        ringstore.Config
	caFile       string
	certFile     string
	keyFile      string
	passwordFile string
}

// addStoreFlags gives cmd --data-dir and the flags of an external etcd.
func addStoreFlags(cmd *cobra.Command) *storeFlags {
	s := &storeFlags{flags: cmd.Flags()}
	s.flags.StringVar(&s.store.DataDir, "data-dir", "ringward-data", "`DIR` in which the embedded etcd keeps its data")
	s.store.Quota = ringstore.DefaultQuota
	s.flags.Var((*quotaFlag)(&s.store.Quota), "quota", "`SIZE` that the embedded etcd may hold")
	s.flags.StringSliceVar(&s.store.Endpoints, "etcd", nil, "an external etcd cluster to use instead, as `URL[,URL]`")
	s.flags.StringVar(&s.store.Prefix, "etcd-prefix", ringstore.DefaultPrefix, "`PREFIX` of all keys in that etcd")
	s.flags.StringVar(&s.caFile, "etcd-ca-file", "", "`FILE` with the PEM certificates to trust for etcd")
	s.flags.StringVar(&s.certFile, "etcd-cert", "", "`FILE` with the PEM certificate to show to etcd")
	s.flags.StringVar(&s.keyFile, "etcd-key", "", "`FILE` with that certificate's key")
	s.flags.StringVar(&s.store.Username, "etcd-user", "", "`NAME` of the etcd user")
	s.flags.StringVar(&s.passwordFile, "etcd-password-file", "", "`FILE` with that user's password, instead of $RINGWARD_ETCD_PASSWORD")
	allowEnv(cmd, "data-dir", "quota", "etcd", "etcd-prefix", "etcd-ca-file", "etcd-cert", "etcd-key", "etcd-user", "etcd-password-file")
	return s
}

// config refuses flags that would be ignored. Whoever gave one would look for the
// data in the wrong place, or believe that it travels protected.
func (s *storeFlags) config(log *slog.Logger) (ringstore.Config, error) {
	if len(s.store.Endpoints) == 0 {
		return s.store, s.checkEmbedded()
	}
	return s.externalConfig(log)
}

func (s *storeFlags) checkEmbedded() error {
	if s.flags.Changed("etcd") {
		return usagef("--etcd is empty: give the cluster's URLs, or leave it out for the embedded etcd")
	}
	var err error
	s.flags.Visit(func(given *pflag.Flag) {
		if strings.HasPrefix(given.Name, "etcd-") {
			err = usagef("--%s is for an external etcd: name one with --etcd", given.Name)
		}
	})
	return err
}

func (s *storeFlags) externalConfig(log *slog.Logger) (ringstore.Config, error) {
	config := s.store
	if s.flags.Changed("data-dir") {
		return config, usagef("give --data-dir or --etcd, not both: with an external etcd, a coordinator keeps no data")
	}
	if s.flags.Changed("quota") {
		return config, usagef("--quota is for the embedded etcd: an external one has its own --quota-backend-bytes")
	}
	config.DataDir = ""
	for i, endpoint := range config.Endpoints {
		config.Endpoints[i] = strings.TrimSpace(endpoint)
	}
	scheme, err := commonScheme(config.Endpoints)
	if err != nil {
		return config, err
	}

	hasTLSFlags := s.caFile != "" || s.certFile != "" || s.keyFile != ""
	if scheme == "https" {
		config.TLS, err = s.tlsConfig(log)
		if err != nil {
			return config, err
		}
	} else if hasTLSFlags {
		return config, usagef("--etcd-ca-file, --etcd-cert and --etcd-key need https:// URLs in --etcd")
	}
	config.Password, err = s.password()
	return config, err
}

// commonScheme checks the URLs of an etcd cluster, and returns "http" or "https".
func commonScheme(endpoints []string) (string, error) {
	var scheme string
	for _, endpoint := range endpoints {
		// This comes first, so that no error quotes a password.
		if strings.Contains(endpoint, "@") {
			return "", usagef("--etcd must hold no user or password: use --etcd-user")
		}
		parsed, err := url.Parse(endpoint)
		if err != nil || !isHTTPURL(parsed) {
			return "", usagef("--etcd: %q is not a URL such as http://127.0.0.1:2379", endpoint)
		}
		if scheme != "" && parsed.Scheme != scheme {
			return "", usagef("--etcd mixes http:// and https://: use one for all members")
		}
		scheme = parsed.Scheme
	}
	return scheme, nil
}

func isHTTPURL(u *url.URL) bool { return u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") }

func (s *storeFlags) tlsConfig(log *slog.Logger) (*tls.Config, error) {
	config := new(tls.Config)
	if s.caFile != "" {
		roots, err := readAuthorities(s.caFile)
		if err != nil {
			return nil, fmt.Errorf("--etcd-ca-file: %w", err)
		}
		config.RootCAs = roots
	}
	if s.certFile == "" && s.keyFile == "" {
		return config, nil
	}
	if s.certFile == "" || s.keyFile == "" {
		return nil, usagef("give both --etcd-cert and --etcd-key, or neither")
	}
	pair, err := server.LoadKeyPair(s.certFile, s.keyFile, log)
	if err != nil {
		return nil, err
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Current(), nil }
	return config, nil
}

func (s *storeFlags) password() (string, error) {
	password, err := readSecret("RINGWARD_ETCD_PASSWORD", s.passwordFile)
	if err != nil {
		return "", fmt.Errorf("--etcd-password-file: %w", err)
	}
	hasUser := s.store.Username != ""
	hasPassword := password != ""
	if hasUser != hasPassword {
		return "", usagef("give both --etcd-user and a password, in --etcd-password-file or RINGWARD_ETCD_PASSWORD, or neither")
	}
	return password, nil
}
