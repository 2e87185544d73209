package ring

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAddressesThatSomeProgramDials(t *testing.T) {
	for _, addr := range []string{
		"10.0.0.1:11211", "10.0.0.1", "app", "app:80", "app:65535", "app:http", "cache-0.cache.svc.:7000", "my_host:1", "bücher.example:80",
		"[::1]:7000", "[::1]", "::1", "2001:db8:0:0:0:0:0:1:11211", "[fe80::1%eth0]:80", "[::]:7000", "0.0.0.0:7000", ":7000", "127.1:80",
		"http://10.0.0.1:7000", "https://app", "HTTPS://user:secret@app:8443/kv/?a=b:c", "http://[::1]:80/", "app:7000/kv", "app:7000?db=2",
		"dns:///cache:7000", "redis://app:6379/0", "mongodb://a:27017,b:27017/db", "jdbc:mysql://db:3306/shop",
		"/run/memcached.sock", "unix:/run/app.sock", "UNIX:app.sock", "unix:///run/app.sock", "@abstract", "/" + strings.Repeat("s", 106),
	} {
		assert.NoError(t, CheckAddr(addr))
	}
}

func TestAddressesThatNobodyDials(t *testing.T) {
	for addr, cause := range map[string]string{
		"127.0.0.1:225460":             `port "225460"`,
		"app:65536":                    `port "65536"`,
		"app:0":                        `port "0"`,
		"app:-1":                       `port "-1"`,
		"app:":                         `port ""`,
		"app:8o":                       `port "8o"`,
		"[::1]:70000":                  `port "70000"`,
		"http://app:70000/kv":          `port "70000"`,
		"redis://app:70000":            `port "70000"`,
		"http://":                      "host is missing",
		"http:/app":                    `port ""`,
		"10.0.0.256:80":                "IPv4",
		"10.0.0.256":                   "IPv4",
		"10.0.0.1.7000":                "IPv4",
		"10..0.1:80":                   "IPv4",
		"[10.0.0.1]:80":                "IPv6",
		"[::g]:80":                     "IPv6",
		"[::1:80":                      "neither",
		"10.0.0.1:80:80":               "neither",
		"a..b:80":                      "neither",
		"my app:80":                    "neither",
		"a:80,b:80":                    "neither",
		"10.0.0.1 80":                  "one host",
		"10.0.0.1;80":                  "one host",
		"7000":                         "host before the port",
		"app:80 ":                      "white space",
		"unix:":                        "socket's path",
		"/" + strings.Repeat("s", 107): "limit is 107",
	} {
		assert.ErrorContains(t, CheckAddr(addr), cause, addr)
	}
}
