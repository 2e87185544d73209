package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
)

func lookupCommand() *cobra.Command {
	var at moment
	cmd := &cobra.Command{
		Use:   "lookup RING [KEY...]",
		Short: "Show who owns keys, now or in the past",
		Long: `Show who owns keys, now or in the past. All answers come from one epoch.

With no KEY it reads one key a line from standard input, and prints
each key, its owner and the owner's address, separated by tabs.`,
		Example: `  ringward lookup cache user:42
  ringward lookup cache user:42 --at 14:05
  ringward lookup cache user:42 --history
  ringward lookup cache < keys.txt | cut -f2 | sort | uniq -c`,
	}
	cmd.Flags().Var(&at, "at", "answer as of "+momentHelp)
	history := cmd.Flags().Bool("history", false, "list all the owners that one KEY has had")
	raw := cmd.Flags().Bool("raw", false, "take each line of standard input byte for byte")
	cmd.MarkFlagsMutuallyExclusive("at", "history")
	return calling(cmd, func(c *call, args []string) error {
		name, keys := args[0], args[1:]
		switch {
		case *history && len(keys) != 1:
			return usagef("--history takes exactly one KEY")
		case *history:
			return c.showTenures(name, keys[0])
		}
		r, err := c.ringAt(name, at)
		if err != nil {
			return err
		}
		if _, owned := r.OwnerOfHash(0); !owned {
			return fmt.Errorf("ring %s has no members in epoch %d, so no key has an owner: add some with 'ringward join %[1]s ID=ADDR'", name, r.Epoch())
		}
		if len(keys) > 0 && !c.json {
			return printRoutes(c.out(), r, keys)
		}
		out := bufio.NewWriterSize(c.out(), 64<<10)
		each := keysOf(keys)
		if len(keys) == 0 {
			if isTerminal(cmd.InOrStdin()) {
				say(c.notes(), "Type one key a line, and end with Ctrl-D.")
			}
			each = readKeys(flushingReader{interruptible(c.ctx(), cmd.InOrStdin()), out}, *raw)
		}
		if c.json {
			err = streamRoutes(out, r, each)
		} else {
			err = streamOwners(out, r, each)
		}
		if flushed := out.Flush(); err == nil {
			err = flushed
		}
		return err
	})
}

func printRoutes(w io.Writer, r *ring.Ring, keys []string) error {
	ids := func(owners []ring.Owner) string {
		list := make([]string, len(owners))
		for i, owner := range owners {
			list[i] = owner.ID
		}
		return idList(list)
	}
	columns := 3
	if r.Settings().Replicas > 1 || r.Phase() != ring.Stable {
		columns = 5
	}
	t := newTable(w, []string{"KEY", "OWNER", "ADDR", "READ", "WRITE"}[:columns]...)
	for _, key := range keys {
		route := r.Route(key)
		owner, _ := route.Owner()
		t.row([]string{key, owner.ID, owner.Addr, ids(route.Read()), ids(route.Write())}[:columns]...)
	}
	return t.flush()
}

func streamOwners(out *bufio.Writer, r *ring.Ring, keys iter.Seq2[string, error]) error {
	for key, err := range keys {
		if err != nil {
			return err
		}
		owner, _ := r.Owner(key)
		line := append(append(out.AvailableBuffer(), plain(key)...), '\t')
		line = append(append(line, plain(owner.ID)...), '\t')
		if _, err := out.Write(append(append(line, plain(owner.Addr)...), '\n')); err != nil {
			return err
		}
	}
	return nil
}

// streamRoutes writes wire.Routes, with its key in each route and one route a line.
func streamRoutes(out *bufio.Writer, r *ring.Ring, keys iter.Seq2[string, error]) error {
	fmt.Fprintf(out, `{"epoch":%d,"routes":[`, r.Epoch())
	var line []byte
	separator := "\n"
	for key, err := range keys {
		if err != nil {
			return err
		}
		quoted, _ := json.Marshal(key) // any string can be marshalled
		line = append(append(append(line[:0], separator...), `{"key":`...), quoted...)
		brace := len(line)
		line = wire.AppendRoute(line, r, r.Route(key))
		line[brace], separator = ',', ",\n"
		if _, err := out.Write(plainJSON(line)); err != nil {
			return err
		}
	}
	_, err := out.WriteString("\n]}\n")
	return err
}

func (c *call) showTenures(name, key string) error {
	tenures, err := c.Tenures(c.ctx(), name, key)
	return report(c, tenures, err, func(w io.Writer) error {
		t := newTable(w, "EPOCH", "FROM", "UNTIL", "OWNERS")
		until := "now"
		for _, tenure := range tenures.Tenures {
			t.row(decimal(tenure.Epoch), localTime(tenure.Since), until, idList(tenure.Owners))
			until = localTime(tenure.Since)
		}
		return t.flush()
	})
}
