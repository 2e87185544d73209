package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/cmd/ringward/internal/keylist"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/cmd/ringward/internal/prompt"
	"github.com/ringward/ringward/cmd/ringward/internal/render"
	"github.com/ringward/ringward/ring"
)

func lookupCommand() *cobra.Command {
	var at when
	cmd := &cobra.Command{
		Use:   "lookup RING [KEY...]",
		Short: "Show who owns keys, now or in the past",
		Long: `Show who owns keys, now or in the past. All answers come from one epoch.

With no KEY it reads one key a line from standard input, and prints
each key, its owner and the owner's address, separated by tabs.`,
		Example: `  ringward lookup cache user:42
  ringward lookup cache user:42 --at 14:05
  ringward lookup cache user:42 --history
  ringward lookup jobs --partition 7 8
  ringward lookup cache < keys.txt | cut -f2 | sort | uniq -c`,
	}
	cmd.Flags().Var(&at, "at", "answer as of "+whenHelp)
	history := cmd.Flags().Bool("history", false, "list all the owners that one KEY has had")
	byPartition := cmd.Flags().Bool("partition", false, "take each KEY as a partition's number")
	raw := cmd.Flags().Bool("raw", false, "take each line of standard input byte for byte")
	cmd.MarkFlagsMutuallyExclusive("at", "history")
	return remoteCommand(cmd, func(c *call, args []string) error {
		name := args[0]
		keys := args[1:]
		if *history && len(keys) != 1 {
			return usagef("--history takes exactly one KEY")
		}
		if *byPartition {
			return c.lookUpPartitions(name, keys, at, *history)
		}
		if *history {
			return c.printTenures(name, keys[0])
		}

		r, err := c.ringWithOwnersAt(name, at)
		if err != nil {
			return err
		}
		if len(keys) > 0 && !c.json {
			return render.Routes(c.out(), r, keys)
		}

		out := bufio.NewWriterSize(c.out(), 64<<10)
		if len(keys) > 0 {
			return c.streamRoutes(out, r, keylist.Of(keys))
		}
		if prompt.IsTerminal(cmd.InOrStdin()) {
			output.Line(c.notes(), "Type one key a line, and end with Ctrl-D.")
		}
		in := flushingReader{in: stdin(cmd), out: out}
		if *raw {
			return c.streamRoutes(out, r, keylist.ReadRaw(in))
		}
		return c.streamRoutes(out, r, keylist.Read(in))
	})
}

func (c *call) ringWithOwnersAt(name string, at when) (*ring.Ring, error) {
	r, err := c.ringAt(name, at)
	if err != nil {
		return nil, err
	}
	if _, hasOwners := r.OwnerOfHash(0); !hasOwners {
		return nil, fmt.Errorf("ring %s has no members in epoch %d, so no key has an owner: add some with 'ringward join %[1]s ID=ADDR'", name, r.Epoch())
	}
	return r, nil
}

// streamRoutes flushes out even after an error, so that the keys before a bad line are answered.
func (c *call) streamRoutes(out *bufio.Writer, r *ring.Ring, keys keylist.Keys) error {
	stream := render.StreamOwners
	if c.json {
		stream = render.StreamRoutesJSON
	}
	err := stream(out, r, keys)
	return cmp.Or(err, out.Flush())
}

func (c *call) printTenures(name, key string) error {
	tenures, err := c.Tenures(c.ctx(), name, key)
	if err != nil {
		return err
	}
	return printResult(c, tenures, func(w io.Writer) error { return render.Tenures(w, tenures) })
}

// flushingReader sends the answers so far before it waits for more keys. So a
// program can write one key, and wait for its owner.
type flushingReader struct {
	in  io.Reader
	out *bufio.Writer
}

func (f flushingReader) Read(p []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.in.Read(p)
}
