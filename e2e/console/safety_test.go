package console_test

import (
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestReaderCannotChangeAnything(t *testing.T) {
	needBrowser(t)
	file := filepath.Join(t.TempDir(), "credentials")
	tokens := map[access.Role]string{}
	for role, name := range map[access.Role]string{access.Reader: "rita", access.Operator: "omar"} {
		tokens[role] = addCredential(t, file, name, role)
	}
	s := ringtest.Start(t, func(c *server.Config) { c.CredentialsFile = file })
	operator, err := admin.New(admin.Config{Endpoints: []string{s.URL}, Token: tokens[access.Operator]})
	require.NoError(t, err)
	defer operator.Close()
	ringtest.Create(t, operator, "cache", ringtest.Timed(10*ringtest.Patience), "a")

	p := open(t, s.URL, "")
	p.excuse("401", "403")
	p.fill("#token", "wrong"+kb.Enter)
	p.until(`document.querySelector("#sign-in-error").innerText`)
	p.screenshot("sign-in")
	assert.NotContains(t, p.text("body"), "cache")
	p.fill("#token", tokens[access.Reader]+kb.Enter)
	p.see("header", "rita · reader")

	_, err = operator.Submit(ringtest.Context(t), "cache", ringtest.Join("b"), 0)
	require.NoError(t, err)
	p.see("#activity", "running join b", "by omar")
	p.see("#nodes", "joining")
	const controls = "[data-action=propose], [data-action=abort]"
	assert.Zero(t, p.count(controls))
	assert.Equal(t, "Settings…", p.text("#controls"))
	p.click("[data-action=settings]")
	p.see("#ring-settings", "timed handoff")
	assert.Zero(t, p.count("#ring-settings input:enabled, #settings-preview"))
	p.press(kb.Escape)
	p.click("[data-action=maintain]")
	p.see("#stoppable", "stop now")
	assert.Zero(t, p.count("#maintain-steps button"))
	assert.Equal(t, []int{403, 403}, eval[[]int](p, `import("./console/api.js").then(({post}) => Promise.all(
		[post("rings/cache/changes", {leave: ["a"]}), post("rings/cache/changes/2/abort")].map(sent => sent.catch(e => e.status))))`))
	assert.Equal(t, change.Running, latestChange(t, operator, "cache").State)

	p.do(chromedp.Reload())
	p.see("header", "rita · reader")
	p.click("#sign-out")
	p.fill("#token", tokens[access.Operator]+kb.Enter)
	p.see("header", "omar · operator")
	p.until("document.querySelectorAll(%q).length === 4", controls)

	require.NoError(t, access.Revoke(file, "omar"))
	p.see("#sign-in", "Sign in")
	assert.Zero(t, p.count("#ring-page"))
	assert.Zero(t, eval[int](p, "sessionStorage.length + localStorage.length + document.cookie.length"))
	for _, url := range p.requested() {
		assert.NotContains(t, url, "rw_")
	}
}

func TestMarkupStaysText(t *testing.T) {
	needBrowser(t)
	const (
		id     = `<b>id</b>&amp;"#&x=/?`
		addr   = `<i>addr</i>`
		zone   = `</td><u>zone`
		reason = `<img src=why>`
		key    = `<s>key</s>&ring=+%`
	)
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "cache", ringtest.Timed(0))
	join := ringtest.Join("plain")
	join.Join = append(join.Join, change.Member{ID: id, Fields: change.Fields{Addr: addr, Zone: new(zone)}})
	join.Reason = reason
	ringtest.Run(t, s.Admin, "cache", join)
	hash := ring.Token(ringOf(t, s).Hash(key))
	reportHot(t, s, traffic.KeyRate{Key: key, Hash: &hash, Rate: 900})

	p := open(t, s.URL, "")
	p.see("#nodes", id, addr, zone)
	p.see("#legend", id)
	p.see("#activity", id, reason)
	p.see("#history", id, reason)
	p.see("#load", id, key)
	p.fill("#key", key+kb.Enter)
	p.see("#route", "Key "+key)
	p.click("#legend a")
	p.see("#history", "of node "+id)
	p.click("#nodes tr[aria-current] button")
	p.fill("[name=weight]", "2"+kb.Enter)
	p.see("#plan", id)
	assert.Zero(t, eval[int](p, `document.querySelectorAll("b, i, u, s, img[src=why]").length`))

	p.excuse("TrustedHTML")
	assert.Equal(t, "TypeError", eval[string](p, `try { document.createElement("p").innerHTML = "<b>" } catch (e) { e.name }`),
		"the policy refuses markup from any string")
}
