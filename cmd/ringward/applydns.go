package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/sidecar/discover"
)

// dnsFlags are the flags of apply --dns.
type dnsFlags struct {
	name, nameServer      string
	allowShrink, watch    bool
	interval, removeAfter time.Duration
}

func addDNSFlags(cmd *cobra.Command) *dnsFlags {
	dns := &dnsFlags{interval: discover.DefaultInterval, removeAfter: discover.DefaultRemoveAfter}
	flags := cmd.Flags()
	flags.StringVar(&dns.name, "dns", "", "take the members from the SRV records of `NAME`, or from the A or AAAA records of NAME:PORT")
	flags.StringVar(&dns.nameServer, "name-server", "", "`IP[:PORT]` to ask, instead of the machine's name servers")
	flags.BoolVar(&dns.allowShrink, "allow-shrink", false, "believe an answer that lacks more than a third of the members")
	flags.BoolVar(&dns.watch, "watch", false, "keep following DNS until Ctrl-C")
	positiveDurationFlag(cmd, &dns.interval, "interval", "`DURATION` between lookups, with --watch")
	positiveDurationFlag(cmd, &dns.removeAfter, "remove-after", "`DURATION` for which DNS must lack a member, with --watch")
	return dns
}

func checkApplyFlags(cmd *cobra.Command, dns *dnsFlags, hasFile bool) error {
	hasDNS := cmd.Flags().Changed("dns")
	switch {
	case !hasFile && !hasDNS:
		return usagef("FILE is missing: give one, or --dns NAME")
	case hasFile && hasDNS:
		return usagef("give FILE or --dns, not both")
	case hasFile:
		return refuseFlags(cmd, "needs --dns", "name-server", "allow-shrink", "watch", "interval", "remove-after")
	case dns.watch:
		return refuseFlags(cmd, "is for a single run: leave out --watch", "allow-shrink", "dry-run", "no-wait", "force", "yes", "replicas")
	}
	return refuseFlags(cmd, "needs --watch", "interval", "remove-after")
}

// applyDNS does what it can of an answer, and fails if the members still differ from it.
func (c *call) applyDNS(name string, dns *dnsFlags, replicas int, options *changeOptions) error {
	source, err := discover.NewSource(dns.name, dns.nameServer)
	if err != nil {
		return usageError{err}
	}
	if dns.watch {
		return c.watchDNS(name, source, dns, options.reason)
	}
	r, err := c.Ring(c.ctx(), name)
	if err != nil {
		return err
	}
	if err := discover.CheckRing(r); err != nil {
		return err
	}

	var undone []error
	list := memberList{name: source.String(), isPartial: func() bool { return len(undone) > 0 }}
	list.batch = func(members []ring.Node) (change.Batch, error) {
		servers, err := source.Lookup(c.ctx())
		if err != nil {
			return change.Batch{}, fmt.Errorf("nothing was changed: %w", err)
		}
		difference := discover.Compare(members, servers)
		undone = difference.Unresolved
		if !dns.allowShrink {
			if err := difference.HoldBack(len(members)); err != nil {
				undone = append(undone, fmt.Errorf("%w: if that is right, add --allow-shrink", err))
			}
		}
		return difference.Batch, nil
	}
	if err := c.apply(name, list, replicas, options); err != nil {
		return err
	}
	return errors.Join(undone...)
}

func (c *call) watchDNS(name string, source *discover.Source, dns *dnsFlags, reason string) error {
	if err := ring.CheckText("--reason", reason, change.MaxReason); err != nil {
		return usageError{err}
	}
	log, err := c.log()
	if err != nil {
		return err
	}
	log.Info("watching DNS", "ring", name, "name", source.String())
	watcher := discover.Watcher{
		Admin: c.Client, Ring: name, Source: source,
		Interval: dns.interval, RemoveAfter: dns.removeAfter, Reason: reason, Logger: log,
	}
	return watcher.Run(c.ctx())
}
