package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/examples/kv"
)

// nodeConfig is what the demo tells a node's process, on its standard input.
type nodeConfig struct{ Server, ID, Dir string }

// Node is the whole of a node's process. It prints its address, and serves until its
// input ends, which happens however the demo dies. It ignores Ctrl-C, since the
// demo may have an audit to finish.
func Node(in io.Reader, out io.Writer) error {
	var config nodeConfig
	if err := json.NewDecoder(in).Decode(&config); err != nil {
		return fmt.Errorf("only a demo starts its nodes: %w", err)
	}
	ended := make(chan error, 2)
	go func() {
		_, err := io.Copy(io.Discard, in)
		ended <- err
	}()
	go func() {
		n, err := kv.Start(context.Background(), "127.0.0.1:0", node.Config{
			Endpoints: []string{config.Server},
			Ring:      ringName,
			ID:        config.ID,
			Dir:       config.Dir,
			AwaitJoin: true,
			SendKeys:  true,
			Logger:    slog.New(slog.DiscardHandler),
		})
		if err != nil {
			ended <- err
			return
		}
		fmt.Fprintln(out, n.Addr)
	}()
	return <-ended
}

// process is a node as the demo sees it.
type process struct {
	*exec.Cmd
	addr   string
	exited chan struct{}
}

// spawn returns once the node serves.
func (d *demo) spawn(ctx context.Context, id string) error {
	p := &process{Cmd: exec.Command(d.NodeCommand[0], d.NodeCommand[1:]...), exited: make(chan struct{})}
	var stderr bytes.Buffer
	p.Stderr = &stderr
	in, inErr := p.StdinPipe()
	out, outErr := p.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return err
	}
	d.nodes[id] = p
	// If the process has died, its standard error tells more than the errors of Encode and Wait.
	_ = json.NewEncoder(in).Encode(nodeConfig{Server: d.url, ID: id, Dir: filepath.Join(d.dir, id)})
	serving := make(chan struct{})
	go func() {
		defer close(p.exited)
		if _, err := fmt.Fscanln(out, &p.addr); err == nil {
			close(serving)
		}
		_ = p.Wait()
	}()
	select {
	case <-serving:
		return nil
	case <-p.exited:
		return fmt.Errorf("node %s did not start (%s): %s", id, p.ProcessState, strings.TrimSpace(stderr.String()))
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (d *demo) killNodes() {
	for _, p := range d.nodes {
		p.kill()
	}
}

// kill is kill -9, and waits for the process to be gone.
func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.exited
}
