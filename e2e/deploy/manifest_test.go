// Package deploy tests the manifests in deploy/ and in the manual: with a real
// kube-apiserver, and by running their arguments. It starts no kubelet and no container.
package deploy

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
)

func TestMain(m *testing.M) { etcdtest.Main(m) }

const (
	loneManifest    = "deploy/kubernetes.yaml"
	clusterManifest = "deploy/kubernetes-cluster.yaml"
)

// object is the part of a Kubernetes object that these tests read.
type object struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   metadata
	Spec       struct {
		Replicas    int
		ServiceName string `yaml:"serviceName"`
		Template    struct{ Spec yaml.Node }
		Claims      []struct{ Metadata metadata } `yaml:"volumeClaimTemplates"`
	}

	// text is the whole object, as it was written.
	text string
}

type metadata struct{ Name string }

var fencedYAML = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")

// objectsIn reads a manifest, or the YAML on a page of the manual.
func objectsIn(t *testing.T, path string) (objects []object) {
	data, err := os.ReadFile("../../" + path)
	require.NoError(t, err)
	manifests := []string{string(data)}
	if strings.HasSuffix(path, ".md") {
		manifests = nil
		for _, block := range fencedYAML.FindAllStringSubmatch(string(data), -1) {
			manifests = append(manifests, block[1])
		}
	}
	for _, manifest := range manifests {
		for text := range strings.SplitSeq(manifest, "\n---\n") {
			o := object{text: text}
			require.NoError(t, yaml.Unmarshal([]byte(text), &o), path)
			objects = append(objects, o)
		}
	}
	require.NotEmpty(t, objects, path)
	return objects
}

func statefulSetIn(t *testing.T, path string) object {
	for _, o := range objectsIn(t, path) {
		if o.Kind == "StatefulSet" {
			return o
		}
	}
	require.FailNow(t, "no StatefulSet", path)
	return object{}
}
