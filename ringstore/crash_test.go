package ringstore_test

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringstore"
)

var kills = flag.Int("kills", 4, "how many times to kill a process that writes to a data directory")

// writerDirVariable makes the test binary a process that writes until it is killed.
const writerDirVariable = "RINGSTORE_TEST_WRITER_DIR"

func TestDataDirectoryOpensWholeAfterAKill(t *testing.T) {
	if dir := os.Getenv(writerDirVariable); dir != "" {
		writeForEver(t, dir)
	}
	t.Parallel()
	var dir string
	random := rand.New(rand.NewPCG(1, 0))
	for round := range *kills {
		// The first start on each directory is killed early, while it creates its files.
		longest := time.Second
		if round%10 == 0 {
			dir, longest = t.TempDir(), 200*time.Millisecond
		}
		answered := killWriter(t, dir, time.Duration(random.Int64N(int64(longest))))
		if round%2 == 0 && answered == 0 {
			continue // the next writer starts on what this one left
		}
		s := open(t, ringstore.Config{DataDir: dir})
		if answered > 0 {
			require.GreaterOrEqual(t, s.Snapshot("a").Ring.Epoch(), answered)
		}
		s.close()
	}
}

// writeForEver prints a zero before it opens the store, and then each epoch that was answered.
func writeForEver(t *testing.T, dir string) {
	fmt.Println(0)
	s := open(t, ringstore.Config{DataDir: dir})
	if s.Snapshot("a") == nil {
		s.create("a")
	}
	for {
		snap := s.Snapshot("a")
		step := nextStep(t, snap, 200, 200)
		require.NoError(t, s.Commit(t.Context(), ringstore.Leadership{}, snap, step))
		fmt.Println(step.Ring.Epoch())
	}
}

// killWriter returns the last epoch that the writer was told is stored.
func killWriter(t *testing.T, dir string, after time.Duration) (answered uint64) {
	writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	writer.Env = append(os.Environ(), writerDirVariable+"="+dir)
	output, err := writer.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, writer.Start())
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	time.AfterFunc(after, func() { _ = writer.Process.Kill() })
	var complaints []string
	for lines.Scan() {
		epoch, err := strconv.ParseUint(lines.Text(), 10, 64)
		if err != nil {
			complaints = append(complaints, lines.Text())
		}
		answered = max(answered, epoch)
	}
	require.Error(t, writer.Wait())
	require.Empty(t, complaints)
	return answered
}
