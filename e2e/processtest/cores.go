package processtest

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
)

// HasRaceDetector reports whether the test itself was built with -race. No program of Build is.
func HasRaceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// SetParallel is for the TestMain of a package whose tests mostly wait, so that more can run
// than there are cores. Under the race detector that many would starve each other's nodes, and
// those of other packages, of their leases. So there it is a third.
func SetParallel(tests int) {
	if HasRaceDetector() {
		tests = (tests + 2) / 3
	}
	if err := flag.Set("test.parallel", strconv.Itoa(tests)); err != nil {
		panic(err)
	}
}

var takesTurns bool

// TakeTurns is for the TestMain of a package that keeps two cores busy by itself. On a small
// machine, Main then waits until no other such package runs. Side by side they would end
// no sooner, and their nodes would lose leases that the tests count on.
func TakeTurns() {
	const coresForAll = 8
	takesTurns = runtime.GOMAXPROCS(0) < coresForAll
}

func awaitTurn() (end func(), err error) {
	if !takesTurns {
		return func() {}, nil
	}
	_, end, err = LockCacheDir("busy-tests")
	return end, err
}
