package ringtest

import (
	"fmt"
	"math/rand/v2"
	"runtime"
)

// Loopback returns "IP:0" for a listener that a test will close and open again
// on the same port. On Linux each call gives a loopback address of its own, so
// that no other test's socket takes the port in between.
func Loopback() string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1:0"
	}
	return fmt.Sprintf("127.%d.%d.%d:0", 1+rand.N(250), rand.N(256), 1+rand.N(250))
}
