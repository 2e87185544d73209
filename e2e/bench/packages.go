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
	cmd := exec.Command("go", "test", "-p=1", "-run=^$", "-bench=Place$|Guard|Count|Handoff|Gap|Down", "-benchmem",
		"./ring/placement", "./client/node", "./client/load", "./e2e/chaos")
	cmd.Dir, cmd.Stderr = root, os.Stderr
	out, err := cmd.Output()
	fmt.Println("\n```")
	for line := range strings.Lines(string(out)) {
		if strings.HasPrefix(line, "Benchmark") || strings.HasPrefix(line, "pkg:") || err != nil {
			fmt.Println(strings.Join(strings.Fields(line), " "))
		}
	}
	fmt.Println("```")
	check(err)
}
