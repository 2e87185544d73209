package fleettest

import (
	"fmt"
	"testing"
)

// StartNginxOn runs nginx on the contents of an http block, which must listen on addr.
func StartNginxOn(t testing.TB, addr, http string) *Process {
	t.Helper()
	dir := t.TempDir()
	config := writeConfig(t, dir, "nginx.conf", fmt.Appendf(nil, "daemon off;\nmaster_process off;\n%shttp {\n%s%s}\n", NginxMain, NginxHTTP, http))
	return start(t, addr, "nginx", "-p", dir, "-c", config, "-e", "stderr")
}
