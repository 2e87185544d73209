package render

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

var copying = change.Status{
	State: change.Running, Phase: ring.Transfer, WaitingOn: []change.Wait{{Why: "node d has not finished copying"}},
	Progress: &change.Progress{Done: 0.5, Bytes: 1.2e9, Rate: 50e6, Left: ring.Duration(24 * time.Second)},
}

const copyingText = "50% done, 1.2 GB copied at 50 MB/s, about 24s left"

func TestWithoutATerminalProgressIsPlainLines(t *testing.T) {
	var out strings.Builder
	p := NewProgress(&out)
	p.Show(copying)
	nextPhase := copying
	nextPhase.Phase = ring.Cutover
	p.Show(nextPhase)
	p.Close()
	assert.Regexp(t, `^ +\d+\.\ds  copying   `+copyingText+"\n$", out.String())
}

func TestABarFitsTheTerminalAndMakesWayForLines(t *testing.T) {
	var out strings.Builder
	columns := 64
	p := &Progress{w: &out, began: time.Now().Add(-time.Minute), bar: &bar{w: &out, columns: func() int { return columns }}}
	shown := func(status change.Status) string {
		out.Reset()
		p.Show(status)
		return out.String()
	}
	assert.Equal(t, eraseLine+"[#####-----] "+copyingText, shown(copying))
	columns = 9
	assert.Equal(t, eraseLine+"50% done", shown(copying))

	columns = 50
	stuck := copying
	stuck.Progress = &change.Progress{Done: 0.5, Idle: ring.Duration(time.Minute)}
	line, below, _ := strings.Cut(shown(stuck), "\n")
	assert.True(t, strings.HasPrefix(line, eraseLine))
	assert.Contains(t, line, "node d has not finished copying")
	assert.Contains(t, below, "50% done, no progress for 1m0s")

	out.Reset()
	p.Close()
	assert.Equal(t, eraseLine, out.String())
}
