package main

import (
	"cmp"
	"io"
	"log/slog"
	"path/filepath"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition/restore"
)

// This file has what restore and the proxies do about a timed ring that a restore displaces.

// displacedPath is absolute, since it is advice for a command that may run elsewhere.
func displacedPath(dir, ringName string) string {
	path := filepath.Join(dir, ringName+".json"+client.BeforeRestoreSuffix)
	absolute, _ := filepath.Abs(path)
	return cmp.Or(absolute, path)
}

func printReversions(w io.Writer, reversions []restore.Reversion) {
	for _, reversion := range reversions {
		output.Line(w, "This reverts ring %s:", reversion.Displaced.Name())
		for _, phrase := range change.FirstFew(reversion.Phrases) {
			output.Line(w, "  %s", phrase)
		}
	}
}

// keepReverted writes the displaced rings to files in dir, and returns a sentence about
// each. One that cannot be kept does not stop the restore, which may be urgent.
func keepReverted(dir string, reversions []restore.Reversion) (advice []string) {
	for _, reversion := range reversions {
		name := reversion.Displaced.Name()
		path := displacedPath(dir, name)
		err := client.KeepDisplaced(path, reversion.Displaced)
		switch {
		case err != nil:
			advice = append(advice, "Ring "+name+" as it was could not be kept: "+err.Error())
		case reversion.CanBeUndone:
			advice = append(advice, "To keep ring "+name+" as it was, run this command again with --ring-file "+path)
		default:
			advice = append(advice, "Ring "+name+" as it was is in "+path)
		}
	}
	return advice
}

// proxyFollowerConfig has a proxy log what a restore reverts, and keep the displaced ring in dir.
func (c *call) proxyFollowerConfig(name, dir string, log *slog.Logger) client.Config {
	config := c.followerConfig(name)
	var last *ring.Ring
	config.Observe = func(next *ring.Ring) {
		displaced := last
		last = next
		if !client.Displaces(next, displaced) {
			return
		}
		log := log.With("ring", name, "reverted", change.FirstFew(change.Reverted(displaced, next)))
		path := displacedPath(dir, name)
		if err := client.KeepDisplaced(path, displaced); err != nil {
			log.Error("the ring was restored from a backup, and the displaced ring cannot be kept: choose a --state-dir that can be written", "error", err)
			return
		}
		log.Warn("the ring was restored from a backup: to undo that, restore the same backup again with this --ring-file", "file", path)
	}
	return config
}
