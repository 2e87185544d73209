package memcached_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var mutate = flag.Bool("mutate", false, "take each of the proxy's rules out, and require that a test fails")

// removal takes a rule out of a file of the proxy, and names the test that must notice.
type removal struct{ rule, file, old, new, test string }

var removals = []removal{
	{"entries are moved", "view.go", "if !old.up ||", "if true ||", "TestResizingBesideTwemproxy"},
	{"the old owner loses a moved entry", "move.go", `"md %s\r\n", m.key)`, `"mg %s\r\n", m.key)`, "TestALateCopyUndoesNoWrite"},
	{"a copy is a swap", "move.go", `"ms %s %d C%d F`, `"ms %s %d O%d F`, "TestALateCopyUndoesNoWrite"},
	{"the record is read behind each request", "server.go", "if bytes.Equal(c.recordReply, st.recordReply) {", "if true {", "TestAProxyThatLagsWaits"},
	{"writes pass the gate", "window.go", "r.part.needsGate = true", "", "TestAnIncrThatRunsAsCutoverBegins"},
	{"a closed gate is noticed", "window.go", "p.needsGate && leftGateInTime(&p.call)", "p.needsGate", "TestAnIncrThatMissesTheGate"},
	{"leftovers are not served", "move.go", "if isLeftover || isAbandoned {", "if false && isLeftover || isAbandoned {", "TestAServerThatWasAway"},
	{"a server that is down holds nothing", "history.go", " && n.Up {", " {", "TestAServerThatWasAway"},
	{"a server without a record is not trusted", "server.go", " || v.Epoch() != p.takeover {", " {", "TestAServerThatWasAway"},
	{"failed writes are made up for", "window.go", "\t\ts.noteMissed(c.key)\n", "", "TestAServerThatHangs"},
	{"a failed write reaches the old owner too", "window.go", "r.source.noteMissed(c.key)", "", "TestADeleteThatFailsInCutover"},
	{"a server that has left keeps nothing", "server.go", "case !v.includes(s):", "case false:", "TestAServerThatReturnsUnderAnotherAddress"},
	{"no reply stands through a down and up", "history.go", " || !node.Up {", " {", "TestAProxyThatMissedADownAndUp"},
	{"automove is restored", "sweep.go", "s.withoutAutomove(st.link, func() error { return s.deleteLeftovers(ctx, v, st) })", "s.deleteLeftovers(ctx, v, st)", "TestSlabsStayInPlace"},
	{"cas values name their server", "server.go", "Sum64String(addr) >> 12", `Sum64String("") >> 12`, "TestACasValueFromTheOldOwner"},
}

func (r removal) apply(t *testing.T) (path, patched string) {
	path, err := filepath.Abs(filepath.Join("../../sidecar/memcached", r.file))
	require.NoError(t, err)
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), r.old), "bring the patch for %q up to date", r.rule)
	return path, strings.Replace(string(source), r.old, r.new, 1)
}

func TestEveryRuleIsNeeded(t *testing.T) {
	for _, r := range removals {
		t.Run(r.rule, func(t *testing.T) {
			path, patched := r.apply(t)
			if !*mutate {
				return
			}
			dir := t.TempDir()
			overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: dir + "/patched.go"}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(dir+"/patched.go", []byte(patched), 0o600))
			require.NoError(t, os.WriteFile(dir+"/overlay.json", overlay, 0o600))
			cmd := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-run", r.test, ".")
			// The flag is in the environment so that it reaches the build of the binary too.
			cmd.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+dir+"/overlay.json")
			out, _ := cmd.CombinedOutput()
			require.Contains(t, string(out), "--- FAIL: "+r.test)
			_, failure, _ := strings.Cut(string(out), "Error: ")
			t.Logf("%.200s", strings.Join(strings.Fields(failure), " "))
		})
	}
}
