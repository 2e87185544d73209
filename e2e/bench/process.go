package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/procfs"

	"github.com/ringward/ringward/client/admin"
)

var ctx = context.Background()

// root is Ringward's own module.
const root = "../.."

var ringward = sync.OnceValue(func() string { return build(root, "./cmd/ringward") })

// build returns the path of a program that it has built from a module's package.
func build(module, pkg string) string {
	program := filepath.Join(must(os.MkdirTemp(scratch, "bin")), filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", program, pkg)
	cmd.Dir, cmd.Stderr = module, os.Stderr
	check(cmd.Run())
	return program
}

// server is a process of its own, as in production.
type server struct {
	*admin.Client
	url, dir string
	cmd      *exec.Cmd
}

func serve() *server { return serveIn(must(os.MkdirTemp(scratch, "data"))) }

func serveIn(dir string) *server { return serveWith(ringward(), dir) }

func serveWith(program, dir string) *server {
	s := start(exec.Command(program, "serve", "--listen", "127.0.0.1:0", "--data-dir", dir))
	s.dir = dir
	s.Client = must(admin.New(admin.Config{Endpoints: []string{s.url}}))
	return s
}

// roleVariable makes this program a node, or one of the servers that Ringward is compared with.
const roleVariable = "RINGWARD_BENCH_ROLE"

func peerServer(role string) *server {
	return start(peerCommand(role, must(os.MkdirTemp(scratch, role))))
}

func peerCommand(role string, args ...string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return cmd
}

// What a coordinator and a node log once they listen.
var (
	serving     = regexp.MustCompile(`serving.*?(http://[0-9.:]+)`)
	nodeServing = regexp.MustCompile(`serving.*?addr=([0-9.:]+)`)
)

func start(cmd *exec.Cmd) *server { return startAndFind(cmd, serving) }

func startAndFind(cmd *exec.Cmd, address *regexp.Regexp) *server {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log := must(cmd.StderrPipe())
	check(cmd.Start())
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if match := address.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return &server{url: match[1], cmd: cmd}
		}
	}
	panic(fmt.Sprint(cmd, " did not start"))
}

func (s *server) stop() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

func stopAndRemove(servers []*server) {
	for _, s := range servers {
		s.stop()
		check(os.RemoveAll(s.dir))
	}
}

func (s *server) stat() procfs.ProcStat { return must(must(procfs.NewProc(s.cmd.Process.Pid)).Stat()) }

func (s *server) memory() float64 { return float64(s.stat().ResidentMemory()) }

// idle returns the share of a core that the server uses while nothing changes.
func (s *server) idle() float64 {
	const window = 10 * time.Second // two keep-alives, six renewals
	before := s.stat().CPUTime()
	time.Sleep(window)
	return (s.stat().CPUTime() - before) / window.Seconds()
}

// serveAsPeer is this program when peerServer has started it.
func serveAsPeer(role string) {
	switch role {
	case etcdRole:
		serveEtcd(os.Args[1], os.Args[2], os.Args[3])
	case memoryNodeRole:
		serveMemoryNode()
	case "gin":
		gin.SetMode(gin.ReleaseMode)
		engine := gin.New()
		engine.GET("/v1/rings/:ring/lookup", func(*gin.Context) {})
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		fmt.Fprintf(os.Stderr, "serving http://%s\n", listener.Addr())
		check(http.Serve(listener, engine))
	}
}
