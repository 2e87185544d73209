package fleettest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NginxMain is the start of a main config that touches nothing outside its directory.
const NginxMain = "pid nginx.pid;\nerror_log stderr;\nevents {}\n"

// NginxHTTP does the same for an http block.
const NginxHTTP = "access_log off; client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;\n"

// NginxCheck returns a shell command that succeeds if nginx accepts a main
// config. Modules are named as in Debian's files, such as "ngx_stream".
func NginxCheck(t testing.TB, config string, modules ...string) string {
	t.Helper()
	load := "daemon off;"
	for _, module := range modules {
		path := "/usr/lib/nginx/modules/" + module + "_module.so"
		if _, err := os.Stat(path); err != nil {
			t.Skipf("%s is not installed: on Debian, apt-get install libnginx-mod-stream libnginx-mod-http-lua", path)
		}
		load += " load_module " + path + ";"
	}
	return fmt.Sprintf("%s -t -q -e stderr -p '%s' -c '%s' -g '%s'", Program(t, "nginx"), filepath.Dir(config), config, load)
}

// NginxRefusal returns what nginx says against a main config, or "" if it accepts it.
func NginxRefusal(t testing.TB, config string, modules ...string) string {
	t.Helper()
	out, err := exec.Command("sh", "-c", NginxCheck(t, config, modules...)).CombinedOutput()
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%v: %s", err, out)
}
