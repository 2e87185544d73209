package deploy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

func TestKubernetesAcceptsEveryManifest(t *testing.T) {
	t.Parallel()
	api := startAPIServer(t)
	for _, path := range []string{loneManifest, clusterManifest, "docs/fleet.md"} {
		for _, o := range objectsIn(t, path) {
			assert.NoError(t, api.try(o, o.text), "%s: %s %s", path, o.Kind, o.Metadata.Name)
			if !o.Spec.Template.Spec.IsZero() {
				assert.NoError(t, api.try(pod, podOf(t, o)), "%s: a pod of %s", path, o.Metadata.Name)
			}
		}
	}

	// These show that the checks are on.
	set := statefulSetIn(t, clusterManifest)
	assert.ErrorContains(t, api.try(set, strings.Replace(set.text, "minReadySeconds:", "minReadySecond:", 1)), "unknown field")
	assert.ErrorContains(t, api.try(pod, strings.Replace(podOf(t, set), "runAsNonRoot: true", "runAsNonRoot: false", 1)), "violates PodSecurity")
}

var pod = object{APIVersion: "v1", Kind: "Pod"}

// podOf returns a pod as a controller would make it. Kubernetes checks a pod more closely than its template.
func podOf(t *testing.T, o object) string {
	var spec struct {
		Volumes []yaml.Node
		Rest    map[string]yaml.Node `yaml:",inline"`
	}
	require.NoError(t, o.Spec.Template.Spec.Decode(&spec))
	for _, claim := range o.Spec.Claims {
		var document yaml.Node
		require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, "{name: %s, persistentVolumeClaim: {claimName: %[1]s}}", claim.Metadata.Name), &document))
		spec.Volumes = append(spec.Volumes, *document.Content[0])
	}
	text, err := yaml.Marshal(spec)
	require.NoError(t, err)
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: sample}\nspec:\n  " + strings.ReplaceAll(string(text), "\n", "\n  ")
}

// apiServer is a kube-apiserver with a namespace at the Pod Security level "restricted".
type apiServer struct {
	url, token string
	client     *http.Client
}

const restrictedNamespace = `
apiVersion: v1
kind: Namespace
metadata:
  name: restricted
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
`

func startAPIServer(t *testing.T) *apiServer {
	program, err := exec.LookPath("kube-apiserver")
	if err != nil {
		t.Skip("needs kube-apiserver on PATH")
	}
	dir, addr := t.TempDir(), addrtest.Free(t)
	host, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	api := &apiServer{url: "https://" + addr, token: rand.Text()}
	tokens, key := filepath.Join(dir, "tokens"), filepath.Join(dir, "signing.key")
	require.NoError(t, os.WriteFile(tokens, []byte(api.token+",test,test,system:masters\n"), 0o600))
	require.NoError(t, os.WriteFile(key, newSigningKey(t), 0o600))

	server := processtest.Spawn(t, program,
		"--etcd-servers", etcdtest.Lone(t).URL, "--cert-dir", dir, "--token-auth-file", tokens,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port,
		"--service-account-issuer", api.url, "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--service-cluster-ip-range", "10.96.0.0/24", "--endpoint-reconciler-type", "none",
		// No controller runs that would make the default service account.
		"--disable-admission-plugins", "ServiceAccount",
		"--watch-cache=false", "--enable-priority-and-fairness=false")
	server.Expect("Serving securely")
	api.client = trusting(t, filepath.Join(dir, "apiserver.crt"))
	ringtest.Eventually(t, "kube-apiserver to be ready", func() bool { return api.call(http.MethodGet, "/readyz", "") == nil })
	require.NoError(t, api.call(http.MethodPost, "/api/v1/namespaces", restrictedNamespace))
	return api
}

func newSigningKey(t *testing.T) []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
}

func trusting(t *testing.T, authority string) *http.Client {
	text, err := os.ReadFile(authority)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(text))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: ringtest.Patience}
}

// try creates an object of some kind in a dry run, which goes through all validation and admission.
func (a *apiServer) try(kind object, text string) error {
	group := "/apis/" + kind.APIVersion
	if kind.APIVersion == "v1" {
		group = "/api/v1"
	}
	return a.call(http.MethodPost, group+"/namespaces/restricted/"+strings.ToLower(kind.Kind)+"s?dryRun=All&fieldValidation=Strict", text)
}

// call takes a warning for an error.
func (a *apiServer) call(method, path, body string) error {
	request, err := http.NewRequest(method, a.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Content-Type", "application/yaml")
	reply, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", reply.Status, text)
	}
	if warnings := reply.Header.Values("Warning"); len(warnings) > 0 {
		return fmt.Errorf("warnings: %q", warnings)
	}
	return err
}
