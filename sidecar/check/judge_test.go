package check

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring"
)

// fleet has the members a to e, and takes every mark that its judge asks for.
type fleet struct {
	judge judge
	down  map[string]bool
	now   time.Time
}

func newFleet() *fleet {
	return &fleet{judge: judge{fall: 3, rise: 3}, down: map[string]bool{}, now: time.Unix(1e9, 0)}
}

// rounds runs rounds in which the named members fail, and returns the marks, such as "-a+b".
func (f *fleet) rounds(count int, failing string) (marks string) {
	for range count {
		var nodes []ring.Node
		results := map[target]error{}
		for id := range strings.SplitSeq("abcde", "") {
			n := ring.Node{ID: id, Up: !f.down[id]}
			nodes = append(nodes, n)
			results[targetOf(n)] = nil
			if strings.Contains(failing, id) {
				results[targetOf(n)] = errors.New("refused")
			}
		}
		f.now = f.now.Add(time.Second)
		for _, m := range f.judge.weigh(nodes, results, f.now).marks {
			f.down[m.id] = !m.up
			marks += map[bool]string{true: "+", false: "-"}[m.up] + m.id
		}
	}
	return marks
}

func TestOnlyResultsInARowCount(t *testing.T) {
	f := newFleet()
	for range 5 {
		assert.Empty(t, f.rounds(2, "a")+f.rounds(1, ""))
	}
	assert.Equal(t, "-a", f.rounds(3, "a"))
	for range 5 {
		assert.Empty(t, f.rounds(2, "")+f.rounds(1, "a"))
	}
	assert.Equal(t, "+a", f.rounds(3, ""))
}

func TestAMemberThatFlapsWaitsLongerEachTime(t *testing.T) {
	f := newFleet()
	flap := func(passes int) {
		t.Helper()
		assert.Equal(t, "-a", f.rounds(3, "a"))
		assert.Empty(t, f.rounds(passes-1, ""))
		assert.Equal(t, "+a", f.rounds(1, ""))
	}
	for _, passes := range []int{3, 6, 12, 24, 48, 96, 192, 192} {
		flap(passes)
	}
	f.rounds(600, "")
	flap(3)
}

func TestACheckerThatIsCutOffMarksNobodyDown(t *testing.T) {
	f := newFleet()
	assert.Empty(t, f.rounds(10, "abcde"))
	assert.Empty(t, f.rounds(10, "abc"))
	assert.Empty(t, f.rounds(2, "ab"), "nor those that it reaches last")
	assert.Equal(t, "-a-b", f.rounds(1, "ab"))
	assert.Equal(t, "+a", f.rounds(3, "bcd"), "a pass is still believed")
}
