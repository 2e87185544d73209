package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

// exportRetry is how long --watch waits before it tries again what has failed.
const exportRetry = 5 * time.Second

type exporter struct {
	*call
	to           adopt.Program
	options      adopt.ExportOptions
	output, exec string
	// owed says that the file has changed since the command last succeeded.
	owed bool
}

// exported is what --json prints: the config, or else what became of the file.
type exported struct {
	Epoch   uint64 `json:"epoch"`
	Config  string `json:"config,omitempty"`
	Output  string `json:"output,omitempty"`
	Changed *bool  `json:"changed,omitempty"`
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export RING --to nginx|twemproxy",
		Short: "Write a ring as a proxy's config, once or after every change",
		Long: `Write a config under which the proxy sends every key to the ring's owner.
If the --output file exists, only the servers of one upstream or pool in it are replaced.`,
		Example: `  ringward export pages --to nginx --key '$arg_id'
  ringward export pages --to nginx --pool page_cache \
      --watch --output /etc/nginx/nginx.conf --exec 'nginx -s reload'`,
	}
	var e exporter
	flags := cmd.Flags()
	choiceFlag(cmd, &e.to, "to", "whose config to write", adopt.Nginx, adopt.Twemproxy)
	_ = cmd.MarkFlagRequired("to") // the flag exists
	flags.StringVar(&e.options.Base, "base", "", "config `FILE` in which to replace the servers (default: an existing --output)")
	flags.StringVar(&e.options.Pool, "pool", "", "`NAME` of the upstream or pool (default: the base's only one, or the ring's)")
	flags.StringVar(&e.options.Key, "key", "", "`EXPR` that nginx hashes (default: the base's, or "+adopt.DefaultKey+")")
	flags.StringVar(&e.options.Listen, "listen", "", "`ADDR` of twemproxy (default: the base's, or "+adopt.DefaultListen+")")
	flags.StringVarP(&e.output, "output", "o", "", "`FILE` to write atomically, instead of printing")
	flags.StringVar(&e.exec, "exec", "", "shell `CMD` to run whenever the file has changed")
	watch := flags.Bool("watch", false, "keep the file current until Ctrl-C")
	return calling(cmd, func(c *call, args []string) error {
		switch e.call = c; {
		case e.output == "" && (*watch || e.exec != ""):
			return usagef("--watch and --exec need --output FILE")
		case e.to == adopt.Nginx && e.options.Listen != "", e.to == adopt.Twemproxy && e.options.Key != "":
			return usagef("--key is for nginx only, and --listen for twemproxy only")
		}
		r, err := c.Snapshot(c.ctx(), args[0], admin.When{})
		switch {
		case *watch && (err == nil || passing(err)):
			if err != nil {
				say(c.notes(), "Waiting for a coordinator: %v", err)
			}
			return c.watchRing(args[0], e.keeper())
		case err != nil:
			return err
		case e.output == "":
			return e.print(r)
		}
		if err := e.write(r); err != nil {
			return err
		}
		if err := e.reload(); err != nil {
			return fmt.Errorf("%w; %s is written, so run the command yourself once it works", err, e.output)
		}
		return nil
	})
}

func (e *exporter) print(r *ring.Ring) error {
	config, err := adopt.Export(r, e.to, e.options)
	return report(e.call, exported{Epoch: r.Epoch(), Config: string(config)}, err, func(w io.Writer) error {
		text := string(config)
		if isTerminal(w) { // the base's comments may hold anything
			var shown strings.Builder
			for line := range strings.Lines(strings.ReplaceAll(text, "\t", "    ")) {
				say(&shown, "%s", strings.TrimSuffix(line, "\n"))
			}
			text = shown.String()
		}
		_, err := io.WriteString(w, text)
		return err
	})
}

// keeper returns the step of --watch. A first export that fails ends it, since
// the flags are then likely wrong. After that it keeps the file and tries again.
func (e *exporter) keeper() func(*ring.Ring) error {
	var epoch uint64
	var failedAt time.Time
	var complaint string
	written, working := false, false
	return func(r *ring.Ring) (err error) {
		if r.Epoch() == epoch && (failedAt.IsZero() || time.Since(failedAt) < exportRetry) {
			return nil
		}
		if r.Epoch() != epoch || !written {
			epoch, err = r.Epoch(), e.write(r)
			if written = err == nil; errors.Is(err, adopt.ErrMoving) {
				say(e.notes(), "Epoch %d is between two configs, so %s stays as it is.", epoch, e.output)
				err = nil
			} else if err != nil && !working {
				return err
			}
			working = true
		}
		if err = errors.Join(err, e.reload()); err == nil {
			failedAt, complaint = time.Time{}, ""
			return nil
		}
		if failedAt = time.Now(); err.Error() != complaint {
			complaint = err.Error()
			say(e.notes(), "Epoch %d: %s; trying again every %s.", epoch, complaint, exportRetry)
		}
		return nil
	}
}

// write brings the output file up to date, and touches it only if it differs.
func (e *exporter) write(r *ring.Ring) error {
	path, options := e.output, e.options
	var old []byte
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("--output %s is not a regular file", path)
	default:
		if old, err = os.ReadFile(path); err != nil {
			return err
		}
		if options.Base == "" && len(bytes.TrimSpace(old)) > 0 {
			options.Base = path
		}
		if path, err = filepath.EvalSymlinks(path); err != nil { // a link, as in sites-enabled, stays one
			return err
		}
	}
	config, err := adopt.Export(r, e.to, options)
	if err != nil {
		return err
	}
	changed := !bytes.Equal(old, config)
	if changed {
		if err := replaceFile(path, config, info); err != nil {
			return fmt.Errorf("cannot write %s: %w", e.output, err)
		}
		e.owed = true
	}
	switch {
	case e.json:
		return e.printJSONLine(exported{Epoch: r.Epoch(), Output: e.output, Changed: &changed})
	case changed:
		say(e.out(), "Wrote %s from epoch %d.", e.output, r.Epoch())
	default:
		say(e.out(), "%s is current at epoch %d.", e.output, r.Epoch())
	}
	return nil
}

// replaceFile writes atomically. It keeps the mode and the owner of the old file,
// if there is one, since the proxy may be able to read it by those alone.
func replaceFile(path string, data []byte, old fs.FileInfo) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // it only removes what a failure left behind
	if old != nil {
		if owner, ok := old.Sys().(*syscall.Stat_t); ok && file.Chown(int(owner.Uid), int(owner.Gid)) != nil {
			_ = file.Chown(-1, int(owner.Gid)) // only root may give a file away
		}
	}
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// reload runs --exec if it is owed. Ctrl-C does not skip it: the next start would
// find the file current, and the proxy would never learn of it.
func (e *exporter) reload() error {
	if !e.owed || e.exec == "" {
		return nil
	}
	shell := exec.Command("sh", "-c", e.exec)
	shell.Stdout, shell.Stderr = e.notes(), e.notes()
	if err := shell.Run(); err != nil {
		return fmt.Errorf("--exec %q: %w", e.exec, err)
	}
	e.owed = false
	return nil
}
