package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/prompt"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
	"github.com/ringward/ringward/sidecar/export"
)

// exportJSON is what --json prints: the config, or else what became of the file.
type exportJSON struct {
	Epoch  uint64 `json:"epoch"`
	Config string `json:"config,omitempty"`
	Output string `json:"output,omitempty"`
	// File holds the servers: Output, or a file that it includes.
	File    string `json:"file,omitempty"`
	Changed *bool  `json:"changed,omitempty"`
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export RING --to nginx|twemproxy",
		Short: "Write a ring as a proxy's config, once or after every change",
		Long: `Write a config under which the proxy sends every key to the ring's owner.
If the --output file exists, only the servers of one upstream or pool are replaced,
in that file or in the one that it includes.`,
		Example: `  ringward export pages --to nginx --key '$arg_id'
  ringward export pages --to nginx --pool page_cache \
      --watch --output /etc/nginx/nginx.conf --exec 'nginx -s reload'`,
	}
	var config export.Config
	options := &config.Options
	flags := cmd.Flags()
	choiceFlag(cmd, &config.To, "to", "whose config to write", adopt.Nginx, adopt.Twemproxy)
	_ = cmd.MarkFlagRequired("to") // the flag exists
	flags.StringVar(&options.Base, "base", "", "config `FILE` in which to replace the servers (default: an existing --output)")
	flags.StringVar(&options.Pool, "pool", "", "`NAME` of the upstream or pool (default: the ring's)")
	flags.StringVar(&options.Key, "key", "", "`EXPR` that nginx hashes; needed without a base")
	choiceFlag(cmd, &options.Protocol, "protocol", "what twemproxy speaks, needed without a base", adopt.MemcachedProtocol, adopt.RedisProtocol)
	flags.StringVar(&options.Listen, "listen", "", "`ADDR` of twemproxy (default: the base's, or "+adopt.DefaultListen+")")
	flags.StringVarP(&config.Output, "output", "o", "", "`FILE` to write atomically, instead of printing")
	flags.StringVar(&config.Exec, "exec", "", "shell `CMD` to run after each change; if it fails, the file is put back")
	flags.DurationVar(&config.ExecTimeout, "exec-timeout", export.DefaultExecTimeout, "`DURATION` after which CMD is killed")
	watch := flags.Bool("watch", false, "keep the file current until Ctrl-C")
	return remoteCommand(cmd, func(c *call, args []string) error {
		if err := checkExportFlags(config, *watch); err != nil {
			return err
		}
		name := args[0]
		newest := func() (*ring.Ring, error) { return c.Snapshot(c.ctx(), name, admin.When{}) }
		if config.Output == "" {
			return c.printExport(config, newest)
		}
		config.ExecOutput = c.notes()
		config.Notify = func(sentence string) { output.Line(c.notes(), "%s", sentence) }
		config.Report = func(result export.Result) error { return c.printExportResult(config.Output, result) }
		if *watch {
			return c.watchExport(name, config, newest)
		}
		config.Interactive = prompt.IsTerminal(cmd.InOrStdin())
		return export.Once(c.ctx(), config, newest)
	})
}

// watchExport asks for the ring once before it starts, so that a wrong name or
// token fails at once. An outage is waited out.
func (c *call) watchExport(name string, config export.Config, newest export.Source) error {
	if _, err := newest(); err != nil {
		if !isTemporary(err) {
			return err
		}
		output.Line(c.notes(), "Waiting for a coordinator: %v", err)
	}
	return export.Watch(c.ctx(), config, c.followerConfig(name))
}

func checkExportFlags(config export.Config, watch bool) error {
	switch {
	case config.Output == "" && (watch || config.Exec != ""):
		return usagef("--watch and --exec need --output FILE")
	case config.To == adopt.Nginx && (config.Options.Listen != "" || config.Options.Protocol != ""):
		return usagef("--listen and --protocol are for twemproxy only")
	case config.To == adopt.Twemproxy && config.Options.Key != "":
		return usagef("--key is for nginx only")
	case config.ExecTimeout <= 0:
		return usagef("--exec-timeout must be above zero")
	}
	return nil
}

func (c *call) printExport(config export.Config, newest export.Source) error {
	r, err := newest()
	if err != nil {
		return err
	}
	rendered, err := adopt.Export(r, config.To, config.Options)
	if err != nil {
		return err
	}
	text := string(rendered)
	return printResult(c, exportJSON{Epoch: r.Epoch(), Config: text}, func(w io.Writer) error {
		if prompt.IsTerminal(w) {
			text = configForTerminal(text)
		}
		_, err := io.WriteString(w, text)
		return err
	})
}

// configForTerminal escapes control characters, which the base's comments may hold.
func configForTerminal(config string) string {
	var shown strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(config, "\t", "    ")) {
		output.Line(&shown, "%s", strings.TrimSuffix(line, "\n"))
	}
	return shown.String()
}

func (c *call) printExportResult(outputFile string, result export.Result) error {
	switch {
	case c.json:
		return output.JSONLine(c.out(), exportJSON{Epoch: result.Epoch, Output: outputFile, File: result.File, Changed: &result.Changed})
	case result.Changed:
		output.Line(c.out(), "Wrote %s from epoch %d.", result.File, result.Epoch)
	case result.Ran:
		output.Line(c.out(), "%s is current at epoch %d. Ran --exec, which an earlier export did not see succeed.", result.File, result.Epoch)
	default:
		output.Line(c.out(), "%s is current at epoch %d.", result.File, result.Epoch)
	}
	return nil
}
