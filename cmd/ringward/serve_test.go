package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
)

// runAlone runs one command in this process, and keeps its two outputs apart.
func runAlone(t *testing.T, cmd *cobra.Command, args ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	root := &cobra.Command{Use: "ringward"}
	root.AddCommand(cmd)
	root.SetArgs(append([]string{cmd.Name()}, args...))
	root.SetOut(&out)
	root.SetErr(&errs)
	return execute(t.Context(), root), out.String(), errs.String()
}

func TestServeRefusesFlagsItWouldIgnore(t *testing.T) {
	const etcd = "--etcd=http://127.0.0.1:1 "
	for flags, want := range map[string]string{
		"--etcd-user=me":                    "name one with --etcd",
		"--etcd-prefix=/x":                  "name one with --etcd",
		"--etcd=":                           "--etcd is empty",
		"--credentials=":                    "--credentials is empty",
		"--etcd=127.0.0.1:1":                "not a URL",
		"--etcd=http://me:secret@localhost": "use --etcd-user",
		etcd + "--data-dir=d":               "--data-dir",
		etcd + "--etcd=https://127.0.0.1:1": "mixes",
		etcd + "--etcd-ca-file=ca":          "need https",
		etcd + "--etcd-user=me":             "and a password",
		"--keep-epochs=0":                   "at least 1",
		"--log-format=xml":                  "text or json",
		"--log-level=loud":                  "warn or error",
	} {
		// With this address, flags that got through would still start nothing.
		status, _, stderr := runAlone(t, serveCommand(), append(strings.Fields(flags), "--listen=no-port")...)
		assert.Equal(t, exitUsage, status, flags)
		assert.Contains(t, stderr, want)
		assert.NotContains(t, stderr, "secret")
	}
}

func TestServeFlagsHaveVariablesAndDocs(t *testing.T) {
	docs, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	serveCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		assert.NotEmpty(t, flag.Annotations[envAnnotation], flag.Name)
		assert.True(t, bytes.Contains(docs, []byte("`--"+flag.Name+"`")), "--%s is not documented", flag.Name)
	})
}

func TestLogKeepsTextAsText(t *testing.T) {
	const text = "a\nlevel=ERROR \"\x1b[2J\u009b\u202e\x7f"
	for _, format := range []string{"text", "json"} {
		var out bytes.Buffer
		log, err := newLog(&out, format, "info")
		require.NoError(t, err)
		log.Info("epoch", "what", text)
		assert.Regexp(t, `^[ -~]+\n$`, out.String())
		if format == "json" {
			var record struct{ What string }
			require.NoError(t, json.Unmarshal(out.Bytes(), &record))
			assert.Equal(t, text, record.What)
		}
	}
}

func TestCredentialCommands(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials.json")
	t.Setenv("RINGWARD_CREDENTIALS", file)
	status, token, stderr := runAlone(t, credentialCommand(), "create", "app", "--role=node", "--ring=b,a")
	require.Equal(t, exitDone, status, stderr)
	keyring, err := access.Open(file, nil)
	require.NoError(t, err)
	require.NotNil(t, keyring.Holder(strings.TrimSpace(token)))

	status, _, _ = runAlone(t, credentialCommand(), "create", "all", "--role=node", "--ring=")
	assert.Equal(t, exitUsage, status, "an unset shell variable must not grant every ring")
	status, _, _ = runAlone(t, credentialCommand(), "create", "all", "--role=node", "--node=")
	assert.Equal(t, exitUsage, status, "an unset shell variable must not grant every node")
	status, _, stderr = runAlone(t, credentialCommand(), "revoke", strings.TrimSpace(token))
	assert.Equal(t, exitFailed, status)
	assert.NotContains(t, stderr, "rw_")

	_, list, _ := runAlone(t, credentialCommand(), "list")
	assert.Regexp(t, `\napp +node +a,b `, list)
	runAlone(t, credentialCommand(), "revoke", "app")
	_, list, _ = runAlone(t, credentialCommand(), "list")
	assert.NotContains(t, list, "app")
}
