package coordinator_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/coordinator/backups"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func backingUpTo(dir string) func(*server.Config) {
	return func(c *server.Config) { c.Coordinator.Backups = backups.Config{Dir: dir, Tick: 10 * time.Millisecond} }
}

func backupsIn(t *testing.T, dir, suffix string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "ringward-*"+suffix))
	require.NoError(t, err)
	return paths
}

// awaitBackup returns a whole backup that has the present epoch of the ring "a", which sorts first.
func awaitBackup(t *testing.T, s *ringtest.Server, dir string) (path string) {
	t.Helper()
	present := ringAt(t, s.Admin, "a", 0)
	return awaitBackupWith(t, dir, "the present epoch", func(backup *ringstore.Backup) bool {
		return len(backup.Rings) > 0 && backup.Rings[0].Ring.Checksum() == present.Checksum()
	})
}

func awaitBackupWith(t *testing.T, dir, what string, hasIt func(*ringstore.Backup) bool) (path string) {
	t.Helper()
	ringtest.Eventually(t, "a backup with "+what, func() bool {
		return slices.ContainsFunc(backupsIn(t, dir, ".backup"), func(candidate string) bool {
			path = candidate
			data, err := os.ReadFile(path)
			if err != nil {
				return false // retention has just deleted it
			}
			backup, err := ringstore.ReadBackup(bytes.NewReader(data))
			require.NoError(t, err)
			return hasIt(backup)
		})
	})
	return path
}

func gaugeOf(t *testing.T, s *ringtest.Server, name string) float64 {
	reply, err := http.Get(s.URL + "/metrics")
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(text)
	require.NotNil(t, match, name)
	value, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(t, err)
	return value
}

func awaitBackupProblem(t *testing.T, s *ringtest.Server, pattern string) {
	t.Helper()
	ringtest.Eventually(t, "backup_problem to match "+pattern, func() bool {
		r, err := s.Admin.Ring(t.Context(), "a")
		require.NoError(t, err)
		return regexp.MustCompile(pattern).MatchString(r.BackupProblem)
	})
}

func TestAChangeIsBackedUpAndTheAgeSurvivesARestart(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "backups")
	s := ringtest.Start(t, backingUpTo(dir))
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	awaitBackup(t, s, dir)
	ringtest.Run(t, s.Admin, "a", ringtest.Join("n2"))
	awaitBackup(t, s, dir)
	s.Stop()

	before := backupsIn(t, dir, ".backup")
	halfAnHourAgo := time.Now().Add(-30 * time.Minute).UTC().Format("20060102T150405Z")
	for i, path := range before {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
		before[i] = regexp.MustCompile(`\d{8}T\d{6}Z`).ReplaceAllString(path, halfAnHourAgo)
		require.NoError(t, os.Rename(path, before[i]))
	}
	s.Config.Coordinator.Backups.Tick = time.Hour // it reads the directory, and then does nothing
	s.Restart()
	ringtest.Eventually(t, "the age to be known", func() bool { return gaugeOf(t, s, "ringward_backup_age_seconds") < 3600 })
	assert.GreaterOrEqual(t, gaugeOf(t, s, "ringward_backup_age_seconds"), 1800.0)

	// A restored store leaves the backups of the one that it replaced alone.
	s.Config.Coordinator.Backups.Tick = 10 * time.Millisecond
	s.Config.Coordinator.Backups.Space = 1
	restore(t, s, readFile(t, before[len(before)-1]))
	for _, id := range []string{"n3", "n4", "n5"} {
		ringtest.Run(t, s.Admin, "a", ringtest.Join(id))
		awaitBackup(t, s, dir)
	}
	ringtest.Eventually(t, "only two newer backups to stay", func() bool { return len(backupsIn(t, dir, ".backup")) == len(before)+2 })
	assert.Subset(t, backupsIn(t, dir, ".backup"), before)
}

func TestStoringAndRevokingACredentialAreBackedUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := ringtest.Start(t, backingUpTo(dir))
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	awaitBackup(t, s, dir)
	awaitCredentials := func(names ...string) {
		t.Helper()
		awaitBackupWith(t, dir, "just "+strings.Join(names, " and "), func(backup *ringstore.Backup) bool {
			return backup.Keyring != nil && slices.Equal(backup.Keyring.Names(), names)
		})
	}

	token, err := s.Admin.CreateCredential(t.Context(), "alice", wire.Rights{Role: "operator"})
	require.NoError(t, err)
	alice, err := admin.New(admin.Config{Endpoints: []string{s.URL}, Token: token})
	require.NoError(t, err)
	defer alice.Close()
	_, err = alice.CreateCredential(t.Context(), "bob", wire.Rights{Role: "operator"})
	require.NoError(t, err)
	awaitCredentials("alice", "bob")
	_, err = alice.RevokeCredential(t.Context(), "alice", false)
	require.NoError(t, err)
	awaitCredentials("bob")
}

func TestBackupsThatFailSaySoUntilTheyWork(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "backups")
	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	s := ringtest.Start(t, backingUpTo(dir))
	ringtest.Create(t, s.Admin, "a", smallTimed, "n1")
	awaitBackupProblem(t, s, "automatic backups fail: .*not a directory")
	assert.EqualValues(t, 1, gaugeOf(t, s, "ringward_backup_failing"))
	ringtest.Eventually(t, "an age without end", func() bool { return gaugeOf(t, s, "ringward_backup_age_seconds") > 1e9 })

	require.NoError(t, os.Remove(dir))
	awaitBackup(t, s, dir)
	awaitBackupProblem(t, s, "^$")
}

func TestCoordinatorsShareABackupDirectoryAndKeepWholeBackupsThroughDamage(t *testing.T) {
	t.Parallel()
	member, dir := etcdtest.Lone(t), t.TempDir()
	onEtcd := func(c *server.Config) { c.Store = ringstore.Config{Endpoints: []string{member.URL}} }
	first := ringtest.Start(t, onEtcd, backingUpTo(dir))
	ringtest.Create(t, first.Admin, "a", smallTimed, "n1")
	ringtest.Create(t, first.Admin, "b", smallTimed, "n1")
	awaitBackup(t, first, dir)

	second := ringtest.Start(t, onEtcd, backingUpTo(dir))
	first.Stop()
	ringtest.Run(t, second.Admin, "a", ringtest.Join("n2"))
	whole := awaitBackup(t, second, dir)
	for _, path := range backupsIn(t, dir, ".backup") {
		seriesOf := func(path string) string { return strings.Split(filepath.Base(path), "-")[2] }
		assert.Equal(t, seriesOf(whole), seriesOf(path))
	}

	_, err := member.Client().Put(t.Context(), ringstore.DefaultPrefix+"live/b/head", "junk")
	require.NoError(t, err)
	awaitBackupProblem(t, second, "is partial")
	assert.NotEmpty(t, backupsIn(t, dir, ".backup.partial"))
	assert.FileExists(t, whole)

	require.NoError(t, second.Admin.DeleteRing(ringtest.Context(t), "b", true))
	awaitBackupProblem(t, second, "^$")
	ringtest.Eventually(t, "the partial backup to go", func() bool { return len(backupsIn(t, dir, ".partial")) == 0 })
}
