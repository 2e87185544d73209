package peercert

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/ringward/ringward/internal/durable"
)

const (
	authorityYears = 30
	memberYears    = 5
	// clockSkew lets a machine whose clock is behind accept a new certificate.
	clockSkew = 24 * time.Hour

	authorityKeyFile = "ca.key"
)

// Issued is one member's certificate.
type Issued struct {
	Host    string
	Dir     Dir
	Expires time.Time
}

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9]([a-z0-9-]{0,62})(\.[a-z0-9][a-z0-9-]{0,62})*$`)

// Issue writes a certificate for each host into a folder of its name under dir.
// It makes the authority in dir if there never was one. For a host that has a
// certificate it keeps the key, so that a renewal replaces a single file.
//
// A host is an IP address, a DNS name, or a wildcard such as *.example.com. A port is ignored.
func Issue(dir string, hosts []string) ([]Issued, error) {
	issued := make([]Issued, len(hosts))
	for i, given := range hosts {
		host := strings.ToLower(given)
		if withoutPort, _, err := net.SplitHostPort(host); err == nil {
			host = withoutPort
		}
		if net.ParseIP(host) == nil && !hostName.MatchString(host) {
			return nil, fmt.Errorf("%q is neither an IP address nor a DNS name", given)
		}
		folder := strings.NewReplacer("*", "_", ":", "_").Replace(host)
		issued[i] = Issued{Host: host, Dir: Dir(filepath.Join(dir, folder))}
	}
	authority, err := openAuthority(Dir(dir))
	if err != nil {
		return nil, err
	}
	for i := range issued {
		if err := issued[i].write(authority); err != nil {
			return nil, err
		}
	}
	return issued, nil
}

func openAuthority(dir Dir) (tls.Certificate, error) {
	keyFile := filepath.Join(string(dir), authorityKeyFile)
	if _, err := os.Stat(dir.Authority()); errors.Is(err, fs.ErrNotExist) {
		if err := makeAuthority(dir, keyFile); err != nil {
			return tls.Certificate{}, err
		}
	}
	authority, err := tls.LoadX509KeyPair(dir.Authority(), keyFile)
	if err != nil {
		return authority, fmt.Errorf("the authority in %s cannot sign: %w: name the directory in which it was made", dir, err)
	}
	return authority, nil
}

func makeAuthority(dir Dir, keyFile string) error {
	// The members that run would refuse a certificate from a new authority.
	folders, _ := os.ReadDir(string(dir)) // it may not exist yet
	for _, folder := range folders {
		member := Dir(filepath.Join(string(dir), folder.Name()))
		if _, err := os.Stat(member.Authority()); err == nil {
			return fmt.Errorf("%s is missing, and %s is from an earlier authority: put that one's ca.crt and %s back in %s, or name an empty directory to make a new one", dir.Authority(), member, authorityKeyFile, dir)
		}
	}
	key, err := openKey(keyFile)
	if err != nil {
		return err
	}
	template := newTemplate("Ringward cluster "+rand.Text(), authorityYears)
	template.IsCA = true
	template.MaxPathLenZero = true
	template.KeyUsage = x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	return writePEM(dir.Authority(), "CERTIFICATE", der, 0o644)
}

func (i *Issued) write(authority tls.Certificate) error {
	key, err := openKey(i.Dir.Key())
	if err != nil {
		return err
	}
	template := newTemplate("Ringward member", memberYears)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = usages
	if template.NotAfter.After(authority.Leaf.NotAfter) {
		template.NotAfter = authority.Leaf.NotAfter
	}
	if ip := net.ParseIP(i.Host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{i.Host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return err
	}
	i.Expires = template.NotAfter
	if err := writePEM(i.Dir.Authority(), "CERTIFICATE", authority.Leaf.Raw, 0o644); err != nil {
		return err
	}
	return writePEM(i.Dir.Certificate(), "CERTIFICATE", der, 0o644)
}

func newTemplate(name string, years int) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.AddDate(years, 0, 0),
		BasicConstraintsValid: true,
	}
}

// openKey reads a key, or makes one if the file does not exist.
func openKey(path string) (crypto.Signer, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return makeKey(path)
	}
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(crypto.Signer); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s holds no PKCS #8 key: move it away to have a new one made", path)
}

func makeKey(path string) (crypto.Signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return key, writePEM(path, "PRIVATE KEY", der, 0o600)
}

func writePEM(path, kind string, der []byte, mode fs.FileMode) error {
	file, err := durable.StageBeside(path, mode)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := pem.Encode(file, &pem.Block{Type: kind, Bytes: der}); err != nil {
		return err
	}
	return file.Commit(path)
}
