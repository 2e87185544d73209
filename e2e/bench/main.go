// Command bench produces every figure in docs/performance.md, Ringward and its
// peers in one run. It is a module of its own so that the peers stay out of
// Ringward's go.mod. It needs Linux, and talks only to servers that it starts
// on loopback.
//
//	go run . [flags] [section...]
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

type section struct {
	name string
	run  func()
}

var sections = []section{
	{"lookup", lookups}, {"balance", balance}, {"apply", applying}, {"propagation", propagation},
	{"coldstart", coldStart}, {"size", size}, {"rest", rest}, {"history", history}, {"submit", submitting}, {"ageing", ageing}, {"reshard", reshard}, {"packages", packages},
}

func main() {
	if role := os.Getenv(roleVariable); role != "" {
		serveAsPeer(role)
		return
	}
	flag.Parse()
	asked := flag.Args()
	for _, name := range asked {
		if !slices.ContainsFunc(sections, func(s section) bool { return s.name == name }) {
			var names []string
			for _, s := range sections {
				names = append(names, s.name)
			}
			log.Fatalf("there is no section %q: choose among %s", name, strings.Join(names, ", "))
		}
	}
	scratch = must(os.MkdirTemp("", "ringward-bench"))
	defer os.RemoveAll(scratch)
	fmt.Printf("%s, %d cores\n", runtime.Version(), runtime.NumCPU())
	for _, s := range sections {
		if len(asked) == 0 || slices.Contains(asked, s.name) {
			fmt.Printf("\n## %s\n", s.name)
			s.run()
		}
	}
}

// scratch holds data directories and the built binary.
var scratch string

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func header(title string, cells ...string) {
	fmt.Printf("\n%s\n\n", title)
	row(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func thousands(n int) string { return humanize.Comma(int64(n)) }

func times(slow, fast time.Duration) string { return fmt.Sprintf("%.1fx", float64(slow)/float64(fast)) }

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func median(rounds int, measure func() time.Duration) time.Duration {
	all := make([]time.Duration, rounds)
	for i := range all {
		all[i] = measure()
	}
	slices.Sort(all)
	return all[rounds/2]
}
