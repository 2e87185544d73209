package console_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestDamagedRingIsListedAndSaysWhy(t *testing.T) {
	needBrowser(t)
	m := etcdtest.Lone(t)
	s := ringtest.Start(t, func(config *server.Config) { config.Store.Endpoints = []string{m.URL} })
	ringtest.Create(t, s.Admin, "r", ringtest.Timed(0), "a")
	p := open(t, s.URL, "")
	p.excuse("503")
	p.see("#settings", "timed handoff")

	_, err := m.Client().Put(t.Context(), ringstore.DefaultPrefix+"live/r/departed", "junk")
	require.NoError(t, err)
	p.see("#welcome", "Damaged ring", "live/r/departed")
	p.see("#rings", "r (damaged)")

	_, err = m.Client().Delete(t.Context(), ringstore.DefaultPrefix+"live/r/departed")
	require.NoError(t, err)
	p.see("#settings", "timed handoff")
}
