package deploy

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

func TestTheLoneManifestsArgumentsServeAndBackUp(t *testing.T) {
	t.Parallel()
	s := startSet(t, loneManifest)
	ringtest.Create(t, s.admin(s.pods...), "a", ringtest.Timed(0), "n1")
	s.pods[0].awaitBackup("/data/ringward-data/backups")
}

func TestTheClusterManifestsArgumentsFormAClusterThatOutlivesAMember(t *testing.T) {
	t.Parallel()
	s := startSet(t, clusterManifest)
	require.Len(t, s.pods, 3)
	ringtest.Create(t, s.admin(s.pods[0]), "a", ringtest.Timed(0), "n1")
	for _, p := range s.pods {
		p.awaitBackup("/backups/ringward")
	}

	// This is the first step of a rolling update.
	last := s.pods[2]
	last.Signal(syscall.SIGTERM)
	require.Zero(t, last.Wait())
	ringtest.Run(t, s.admin(s.pods[:2]...), "a", ringtest.Join("n2"))
	last.start()
	last.awaitProbes()
	r, err := s.admin(last).Ring(ringtest.Context(t), "a")
	require.NoError(t, err)
	require.Len(t, r.Nodes, 2)
}

// container is the part of a pod's only container that a kubelet needs to start and probe it.
type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Startup   probe `yaml:"startupProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	HTTP struct{ Path, Port, Scheme string } `yaml:"httpGet"`
	TCP  struct{ Port string }               `yaml:"tcpSocket"`
}

// runningSet is a StatefulSet whose pods are plain processes. Each has a loopback
// address in place of its DNS name, and a directory in place of its root.
type runningSet struct {
	t         *testing.T
	container container
	pods      []*runningPod
	token     string
	client    *http.Client
}

type runningPod struct {
	*processtest.Process
	set            *runningSet
	name, ip, root string
	args           []string
}

const namespace = "sample"

func startSet(t *testing.T, manifest string) *runningSet {
	if runtime.GOOS != "linux" {
		t.Skip("needs a loopback address for each pod")
	}
	set := statefulSetIn(t, manifest)
	var spec struct{ Containers []container }
	require.NoError(t, set.Spec.Template.Spec.Decode(&spec))
	s := &runningSet{t: t, container: spec.Containers[0]}

	var namesToAddresses, ips []string
	for i := range set.Spec.Replicas {
		p := &runningPod{set: s, name: fmt.Sprint(set.Metadata.Name, "-", i), ip: strings.TrimSuffix(addrtest.Loopback(), ":0"), root: t.TempDir()}
		s.pods = append(s.pods, p)
		ips = append(ips, p.ip)
		namesToAddresses = append(namesToAddresses, fmt.Sprintf("%s.%s.%s.svc.cluster.local", p.name, set.Spec.ServiceName, namespace), p.ip)
	}

	// The secrets are made with the commands that the manual gives. A member's certificate also serves its API.
	certs, credentials := filepath.Join(t.TempDir(), "certs"), t.TempDir()
	run(t, append([]string{"cluster", "certs", certs}, ips...)...)
	created := run(t, "credential", "create", "admin", "--role", "operator", "--credentials", filepath.Join(credentials, "credentials.json"))
	s.token = regexp.MustCompile(`(?m)^\S{26,}$`).FindString(created)
	s.client = trusting(t, filepath.Join(certs, ips[0], "ca.crt"))

	for _, p := range s.pods {
		own := filepath.Join(certs, p.ip)
		p.mount(map[string]string{"credentials": credentials, "tls": own, "peer": own})
		p.substitute(strings.NewReplacer(namesToAddresses...))
		p.start()
	}
	for _, p := range s.pods {
		p.awaitProbes()
	}
	return s
}

func run(t *testing.T, args ...string) string {
	p := processtest.Spawn(t, processtest.Ringward(t), args...)
	require.Zero(t, p.Wait(), p.Output())
	return p.Output()
}

func (s *runningSet) admin(pods ...*runningPod) *admin.Client {
	config := admin.Config{Token: s.token, HTTPClient: &http.Client{Transport: s.client.Transport}}
	for _, p := range pods {
		config.Endpoints = append(config.Endpoints, "https://"+p.address("https"))
	}
	a, err := admin.New(config)
	require.NoError(s.t, err)
	s.t.Cleanup(a.Close)
	return a
}

// mount gives each volume a directory: a copy of a secret's files, or an empty one.
func (p *runningPod) mount(secrets map[string]string) {
	for _, mount := range p.set.container.Mounts {
		require.NoError(p.set.t, os.MkdirAll(p.root+mount.Path, 0o700))
		if files, isSecret := secrets[mount.Name]; isSecret {
			require.NoError(p.set.t, os.CopyFS(p.root+mount.Path, os.DirFS(files)))
		}
	}
}

// substitute expands $(NAME) as a kubelet does, and then puts in this pod's paths and the pods' addresses.
func (p *runningPod) substitute(dns *strings.Replacer) {
	fields := map[string]string{"metadata.name": p.name, "metadata.namespace": namespace}
	var variables []string
	expand := func(text string) string { return strings.NewReplacer(variables...).Replace(text) }
	for _, env := range p.set.container.Env {
		variables = append(variables, "$("+env.Name+")", expand(env.Value)+fields[env.ValueFrom.FieldRef.FieldPath])
	}
	local := []string{"=:", "=" + p.ip + ":"}
	for _, mount := range p.set.container.Mounts {
		local = append(local, "="+mount.Path, "="+p.root+mount.Path)
	}
	for _, arg := range p.set.container.Args {
		arg = strings.NewReplacer(local...).Replace(dns.Replace(expand(arg)))
		require.NotRegexp(p.set.t, `\$\(|\.svc`, arg, "this names no variable or no pod")
		if strings.Contains(arg, "=/") {
			require.Contains(p.set.t, arg, "="+p.root, "this path is on no volume")
		}
		p.args = append(p.args, arg)
	}
}

func (p *runningPod) start() {
	p.Process = processtest.Spawn(p.set.t, processtest.Ringward(p.set.t), p.args...)
}

func (p *runningPod) address(portName string) string {
	for _, port := range p.set.container.Ports {
		if port.Name == portName {
			return net.JoinHostPort(p.ip, strconv.Itoa(port.Number))
		}
	}
	require.FailNow(p.set.t, "the container has no such port", portName)
	return ""
}

func (p *runningPod) awaitProbes() {
	p.Expect("msg=serving")
	for _, each := range []probe{p.set.container.Startup, p.set.container.Liveness, p.set.container.Readiness} {
		ringtest.Eventually(p.set.t, fmt.Sprintf("%s to pass %v", p.name, each), func() bool { return p.passes(each) })
	}
}

func (p *runningPod) passes(check probe) bool {
	if check.TCP.Port != "" {
		conn, err := net.Dial("tcp", p.address(check.TCP.Port))
		return err == nil && conn.Close() == nil
	}
	reply, err := p.set.client.Get(strings.ToLower(check.HTTP.Scheme) + "://" + p.address(check.HTTP.Port) + check.HTTP.Path)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}

func (p *runningPod) awaitBackup(dir string) {
	ringtest.Eventually(p.set.t, "a backup on "+p.name, func() bool {
		found, err := filepath.Glob(p.root + dir + "/*.backup")
		return err == nil && len(found) > 0
	})
}
