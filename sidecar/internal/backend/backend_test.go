package backend

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	for addr, want := range map[string]Address{
		"10.0.0.1:8080":      {Network: "tcp", Target: "10.0.0.1:8080"},
		"app":                {Network: "tcp", Target: "app:80"},
		"fd00::1":            {Network: "tcp", Target: "[fd00::1]:80"},
		"[fd00::1]:81":       {Network: "tcp", Target: "[fd00::1]:81"},
		"http://app:81/":     {Network: "tcp", Target: "app:81"},
		"HTTPS://app":        {Network: "tcp", Target: "app:443", TLS: true},
		"unix:/run/app.sock": {Network: "unix", Target: "/run/app.sock"},
		"/run/app.sock":      {Network: "unix", Target: "/run/app.sock"},
	} {
		got, err := Parse(addr)
		assert.NoError(t, err, addr)
		assert.Equal(t, want, got, addr)
	}
	for _, addr := range []string{"", "app:80/prefix", "user@app:80", "redis://app:6379", "http://app?x=1"} {
		_, err := Parse(addr)
		assert.Error(t, err, addr)
	}
}
