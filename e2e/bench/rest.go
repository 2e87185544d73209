package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
)

// rest times lookups through the HTTP API.
func rest() {
	s := serve()
	empty := peerServer("gin")
	defer s.stop()
	defer empty.stop()
	s.timedRing("r", ring.Balanced, 1, 100)
	k := makeKeys(wire.MaxKeys, 16)

	var ours, theirs []float64
	for range 9 {
		ours = append(ours, s.lookupRate(k))
		theirs = append(theirs, empty.lookupRate(k))
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	header("Single lookups a second over 32 connections, median", "Ringward", "an empty gin handler", "ratio")
	row(fmt.Sprintf("%.0f", ours[4]), fmt.Sprintf("%.0f", theirs[4]), percent(ours[4]/theirs[4]))

	header("Batches over one connection, median", "keys", "time", "keys a second")
	for _, count := range []int{100, wire.MaxKeys} {
		body := must(json.Marshal(wire.Keys{Keys: k.strings[:count]}))
		took := median(201, func() time.Duration { return timed(func() { s.fetch(http.MethodPost, "r/lookup", body) }) })
		row(fmt.Sprint(count), fmt.Sprintf("%.2f ms", took.Seconds()*1000), fmt.Sprintf("%.1f million", float64(count)/took.Seconds()/1e6))
	}
}

// fetch reads a whole reply without decoding it.
func (s *server) fetch(method, path string, body []byte) {
	res, err := http.DefaultClient.Do(must(http.NewRequest(method, s.url+"/v1/rings/"+path, bytes.NewReader(body))))
	check(err)
	defer res.Body.Close()
	must(io.Copy(io.Discard, res.Body))
	if res.StatusCode != http.StatusOK {
		panic(path + ": " + res.Status)
	}
}

// lookupRate returns requests a second. It speaks just enough HTTP, since net/http's
// client would cost more than the server and hide the difference.
func (s *server) lookupRate(k keys) float64 {
	const window = time.Second
	host := strings.TrimPrefix(s.url, "http://")
	var done atomic.Int64
	end := time.Now().Add(window)
	each(32, 32, func(i int) {
		conn := must(net.Dial("tcp", host))
		defer conn.Close()
		replies := bufio.NewReader(conn)
		var request []byte
		for ; time.Now().Before(end); i += 32 {
			request = append(append(request[:0], "GET /v1/rings/r/lookup?key="...), k.strings[i%len(k.strings)]...)
			request = append(append(append(request, " HTTP/1.1\r\nHost: "...), host...), "\r\n\r\n"...)
			must(conn.Write(request))
			if status := must(replies.ReadSlice('\n')); !bytes.HasPrefix(status, []byte("HTTP/1.1 200")) {
				panic(string(status))
			}
			length := 0
			for line := must(replies.ReadSlice('\n')); len(line) > 2; line = must(replies.ReadSlice('\n')) {
				if value, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
					length = must(strconv.Atoi(string(bytes.TrimSpace(value))))
				}
			}
			must(replies.Discard(length))
			done.Add(1)
		}
	})
	return float64(done.Load()) / window.Seconds()
}
