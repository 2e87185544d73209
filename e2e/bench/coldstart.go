package main

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"runtime/debug"
	"time"

	"github.com/ringward/ringward/ring"
)

var coldWatchers = flag.Int("cold-watchers", 10_000, "coldstart: how many watchers connect at once")

// coldStart times many watchers that connect at once, until each has its snapshot.
// Each row has a new coordinator, which has yet to encode the snapshot.
func coldStart() {
	const nodes = 1000
	s := serve()
	s.timedRing("r", ring.Balanced, 1, nodes)
	text := s.snapshotEvent("r")
	compressed := s.compressedSnapshotEvent("r")
	oneClient := median(21, func() time.Duration { return timed(func() { check(s.dial("r").Close()) }) })
	s.stop()

	header(fmt.Sprintf("%d watchers connect to a ring of %d nodes", *coldWatchers, nodes),
		"the stream is", "each watcher", "until all have the snapshot", "sent", "the coordinator's processor time", "its memory a watcher")
	for _, way := range []struct {
		encoding encoding
		does     string
		sent     []byte
		take     func(body io.Reader)
	}{
		{plain, "collects the event's lines", text, func(body io.Reader) { newWatcher(io.NopCloser(body)).event() }},
		{plain, "checks a CRC of the bytes", text, expecting(text)},
		{gzipped, "checks a CRC of the bytes", compressed, expecting(compressed)},
		{gzipped, "inflates them, and checks a CRC", compressed, inflating(expecting(text))},
	} {
		s = serveIn(s.dir)
		debug.FreeOSMemory()
		memoryBefore, processorBefore := s.memory(), s.stat().CPUTime()
		bodies := make([]io.ReadCloser, *coldWatchers)
		took := timed(func() {
			each(len(bodies), connectingAtOnce, func(i int) {
				bodies[i] = s.openWatch("r", way.encoding)
				way.take(bodies[i])
			})
		})
		row(way.encoding.String(), way.does, fmt.Sprintf("%.1f s", took.Seconds()), fmt.Sprintf("%.2f GB", float64(len(bodies)*len(way.sent))/1e9),
			fmt.Sprintf("%.1f s", s.stat().CPUTime()-processorBefore), kib((s.memory()-memoryBefore)/float64(len(bodies))))
		s.stop()
		for _, body := range bodies {
			_ = body.Close()
		}
	}
	fmt.Printf("\nThe snapshot has %s, or %s compressed. One real client connects, inflates, decodes and verifies it in %s.\n",
		kib(len(text)), kib(len(compressed)), ms(oneClient))
}

// expecting returns a function that reads as many bytes as want has, and panics if they differ.
func expecting(want []byte) func(io.Reader) {
	wantSum := crc32.ChecksumIEEE(want)
	return func(body io.Reader) {
		sum := crc32.NewIEEE()
		must(io.CopyN(sum, body, int64(len(want))))
		if sum.Sum32() != wantSum {
			panic("a watcher got another snapshot than the first one did")
		}
	}
}

func inflating(take func(io.Reader)) func(io.Reader) {
	return func(body io.Reader) { take(must(gzip.NewReader(body))) }
}

func (s *server) snapshotEvent(name string) []byte {
	w := s.watch(name)
	defer w.close()
	return w.event()
}

// compressedSnapshotEvent returns the bytes that arrive before the snapshot can be read.
func (s *server) compressedSnapshotEvent(name string) []byte {
	body := s.openWatch(name, gzipped)
	defer body.Close()
	var arrived bytes.Buffer
	newWatcher(must(gzip.NewReader(io.TeeReader(body, &arrived)))).event()
	return arrived.Bytes()
}
