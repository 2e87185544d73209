package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/server"
)

// storeFlags say which etcd to use.
type storeFlags struct {
	flags                                   *pflag.FlagSet
	store                                   ringstore.Config
	caFile, certFile, keyFile, passwordFile string
}

// withStore gives cmd --data-dir and the flags of an external etcd.
func withStore(cmd *cobra.Command) *storeFlags {
	s := &storeFlags{flags: cmd.Flags()}
	s.flags.StringVar(&s.store.DataDir, "data-dir", "ringward-data", "`DIR` in which the embedded etcd keeps its data")
	s.store.Quota = ringstore.DefaultQuota
	s.flags.Var((*byteSize)(&s.store.Quota), "quota", "`SIZE` that the embedded etcd may hold")
	s.flags.StringSliceVar(&s.store.Endpoints, "etcd", nil, "an external etcd cluster to use instead, as `URL[,URL]`")
	s.flags.StringVar(&s.store.Prefix, "etcd-prefix", ringstore.DefaultPrefix, "`PREFIX` of all keys in that etcd")
	s.flags.StringVar(&s.caFile, "etcd-ca-file", "", "`FILE` with the PEM certificates to trust for etcd")
	s.flags.StringVar(&s.certFile, "etcd-cert", "", "`FILE` with the PEM certificate to show to etcd")
	s.flags.StringVar(&s.keyFile, "etcd-key", "", "`FILE` with that certificate's key")
	s.flags.StringVar(&s.store.Username, "etcd-user", "", "`NAME` of the etcd user")
	s.flags.StringVar(&s.passwordFile, "etcd-password-file", "", "`FILE` with that user's password, instead of $RINGWARD_ETCD_PASSWORD")
	withEnv(cmd, "data-dir", "quota", "etcd", "etcd-prefix", "etcd-ca-file", "etcd-cert", "etcd-key", "etcd-user", "etcd-password-file")
	return s
}

// config refuses settings that would be ignored: each hides data or sends it unprotected.
func (s *storeFlags) config(log *slog.Logger) (config ringstore.Config, err error) {
	if config = s.store; len(config.Endpoints) == 0 {
		if s.flags.Changed("etcd") {
			return config, usagef("--etcd is empty: give the cluster's URLs, or leave it out for the embedded etcd")
		}
		s.flags.Visit(func(flag *pflag.Flag) {
			if strings.HasPrefix(flag.Name, "etcd-") {
				err = usagef("--%s is for an external etcd: name one with --etcd", flag.Name)
			}
		})
		return config, err
	}
	if s.flags.Changed("data-dir") {
		return config, usagef("give --data-dir or --etcd, not both: with an external etcd, a coordinator keeps no data")
	}
	if s.flags.Changed("quota") {
		return config, usagef("--quota is for the embedded etcd: an external one has its own --quota-backend-bytes")
	}
	config.DataDir = ""
	secure, err := checkEndpoints(config.Endpoints)
	switch {
	case err != nil:
		return config, err
	case secure:
		if config.TLS, err = s.tls(log); err != nil {
			return config, err
		}
	case s.caFile+s.certFile+s.keyFile != "":
		return config, usagef("--etcd-ca-file, --etcd-cert and --etcd-key need https:// URLs in --etcd")
	}
	config.Password, err = s.password()
	return config, err
}

// checkEndpoints trims the URLs, and reports whether they are https.
func checkEndpoints(endpoints []string) (secure bool, err error) {
	for i := range endpoints {
		endpoints[i] = strings.TrimSpace(endpoints[i])
		switch u, err := url.Parse(endpoints[i]); {
		case strings.Contains(endpoints[i], "@"):
			return false, usagef("--etcd must hold no user or password: use --etcd-user")
		case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
			return false, usagef("--etcd: %q is not a URL such as http://127.0.0.1:2379", endpoints[i])
		case i > 0 && secure != (u.Scheme == "https"):
			return false, usagef("--etcd mixes http:// and https://: use one for all members")
		default:
			secure = u.Scheme == "https"
		}
	}
	return secure, nil
}

func (s *storeFlags) tls(log *slog.Logger) (*tls.Config, error) {
	config := new(tls.Config)
	if s.caFile != "" {
		var err error
		if config.RootCAs, err = readAuthorities(s.caFile); err != nil {
			return nil, fmt.Errorf("--etcd-ca-file: %w", err)
		}
	}
	if (s.certFile == "") != (s.keyFile == "") {
		return nil, usagef("give both --etcd-cert and --etcd-key, or neither")
	}
	if s.certFile != "" {
		pair, err := server.LoadKeyPair(s.certFile, s.keyFile, log)
		if err != nil {
			return nil, err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Current(), nil }
	}
	return config, nil
}

func readAuthorities(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return roots, nil
}

// password is never a flag, which every user of the machine could read.
func (s *storeFlags) password() (string, error) {
	password := os.Getenv("RINGWARD_ETCD_PASSWORD")
	if s.passwordFile != "" {
		text, err := readTextFile(s.passwordFile)
		if err != nil {
			return "", fmt.Errorf("--etcd-password-file: %w", err)
		}
		password = strings.TrimRight(text, "\r\n")
	}
	if (s.store.Username == "") != (password == "") {
		return "", usagef("give both --etcd-user and a password, in --etcd-password-file or RINGWARD_ETCD_PASSWORD, or neither")
	}
	return password, nil
}
