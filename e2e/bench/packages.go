package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// packages runs the benchmarks that live beside the code: placement, the guard,
// the load counter and handoffs.
func packages() {
	fmt.Println("\n```")
	goBenchmarks("-bench=Place$|Guard|Count", "-benchmem", "./ring/placement", "./client/node", "./client/load")
	goBenchmarks("-bench=Handoff|Gap", "-benchtime=20x", "./e2e/chaos")
	goBenchmarks("-bench=Down", "-benchtime=5x", "./e2e/chaos")
	fmt.Println("```")
}

func goBenchmarks(args ...string) {
	cmd := exec.Command("go", append([]string{"test", "-p=1", "-run=^$"}, args...)...)
	cmd.Dir, cmd.Stderr = root, os.Stderr
	out, err := cmd.Output()
	for line := range strings.Lines(string(out)) {
		if strings.HasPrefix(line, "Benchmark") || err != nil {
			fmt.Println(strings.Join(strings.Fields(line), " "))
		}
	}
	check(err)
}
