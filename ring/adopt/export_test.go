package adopt

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func mustExport(t *testing.T, r *ring.Ring, to Program, opts ExportOptions) string {
	t.Helper()
	text, err := Export(r, to, opts)
	require.NoError(t, err)
	return string(text)
}

// bareOptions returns the least that an export without a base needs.
func bareOptions(to Program) ExportOptions {
	if to == Nginx {
		return ExportOptions{Key: "$k"}
	}
	return ExportOptions{Protocol: MemcachedProtocol}
}

func withNode(t *testing.T, fleet *Fleet, id, addr string, weight float64) *Fleet {
	t.Helper()
	larger := *fleet
	larger.Nodes = slices.Clone(fleet.Nodes)
	require.NoError(t, larger.add(ring.Node{ID: id, Addr: addr, Weight: weight, Up: true}))
	return &larger
}

func TestAnExportKeepsEveryRecordedOwner(t *testing.T) {
	for _, c := range recordings(t) {
		fleet := mustImport(t, c.from, read(t, c.path))
		r := ringOf(t, fleet)
		if c.from == Redis {
			_, err := Export(r, Twemproxy, bareOptions(Twemproxy))
			assert.ErrorContains(t, err, "its placement is balanced")
			continue
		}
		for _, opts := range []ExportOptions{bareOptions(c.from), {Base: c.path, Pool: fleet.Pool}} {
			c.assertOwners(t, ringOf(t, mustImport(t, c.from, mustExport(t, r, c.from, opts))))
		}
	}
}

func TestNginxExportReplacesOneBlockOfItsBase(t *testing.T) {
	const before, after = "# caf\xe9\nhttp {\n  upstream plain { server p; }\n", "  server { listen 80; } # stays\n}\n"
	const old = before + "  upstream u\n  {\n server b max_fails=0;\n server a weight=2 max_fails=0 down;\n hash '$a $b' consistent; keepalive 4; }\n" + after
	r := ringOf(t, withNode(t, mustImport(t, Nginx, old), "new", "c:81", 1))
	want := before + `  upstream u {
      hash '$a $b' consistent;
      keepalive 4;
      server b max_fails=0;
      server a weight=2 max_fails=0 down;
      server c:81 max_fails=0; # new
  }
` + after
	assert.Equal(t, want, mustExport(t, r, Nginx, ExportOptions{Pool: "u", Base: writeFiles(t, "nginx.conf", old)}))
	assert.Equal(t, want, mustExport(t, r, Nginx, ExportOptions{Pool: "u", Base: writeFiles(t, "nginx.conf", want)}))

	for want, files := range map[string][]string{
		"give it as --base":     {"a", "include b;", "b", upstreamWith("server a;")},
		`parameter "backup"`:    {"a", upstreamWith("server a backup;")},
		"the file has no upstr": {"a", ""},
	} {
		_, err := Export(r, Nginx, ExportOptions{Pool: "u", Base: writeFiles(t, files...)})
		assert.ErrorContains(t, err, want)
	}
}

func TestTwemproxyExportKeepsTheRestOfItsBase(t *testing.T) {
	const rest = "other:\n  listen: 127.0.0.1:1\n  distribution: modula\n"
	base := writeFiles(t, "base.yml", "# Sessions\np:\n  listen: /run/p.sock 0660\n  hash_tag: \"[]\"\n  redis: true # not memcached\n  servers:\n  - z:1:1\n"+rest)
	r := ringOf(t, withNode(t, mustImport(t, Twemproxy, poolWith("a:11211:1")), "b", "[::1]:2", 3))
	assert.Equal(t, `# Sessions
p:
  listen: /run/p.sock 0660
  redis: true # not memcached
  servers:
    - a:11211:1
    - ::1:2:3 b
  hash: fnv1a_64
  distribution: ketama
`+rest, mustExport(t, r, Twemproxy, ExportOptions{Base: base, Pool: "p"}))
}

func TestAKetamaNodeKeepsItsKeysAtAnotherAddress(t *testing.T) {
	fleet := mustImport(t, Twemproxy, poolWith("a:11211:1", "b:11212:1"))
	before := ringOf(t, fleet)
	fleet.Nodes[0].Addr, fleet.Nodes[1].Addr = "x:1", "y:11211"
	after := ringOf(t, fleet)
	assert.Equal(t, before.Ranges(), after.Ranges())
	assert.Contains(t, mustExport(t, after, Twemproxy, bareOptions(Twemproxy)), "- x:1:1 a\n    - y:11211:1 b:11212\n")
}

func TestExportRefusesWhatWouldBeMoreThanText(t *testing.T) {
	nginx, twemproxy := mustImport(t, Nginx, upstreamWith("server a;")), mustImport(t, Twemproxy, poolWith("a:1:1"))
	for _, addr := range []string{"b:1;", "b:1 backup", "b:1}", "$host:1", `"b:1"`, "b:1#", "unix:/a b", "/a: b", `b\:1`, "http://b:1"} {
		_, err := Export(ringOf(t, withNode(t, nginx, "b", addr, 1)), Nginx, bareOptions(Nginx))
		assert.ErrorContains(t, err, `node "b": address`, addr)
		_, err = Export(ringOf(t, withNode(t, twemproxy, "b", addr, 1)), Twemproxy, bareOptions(Twemproxy))
		assert.ErrorContains(t, err, `node "b": address`, addr)
	}
	_, err := Export(ringOf(t, withNode(t, twemproxy, "b #c", "b:1", 1)), Twemproxy, bareOptions(Twemproxy))
	assert.ErrorContains(t, err, "space")
	assert.NotContains(t, mustExport(t, ringOf(t, withNode(t, nginx, "b; } evil", "b", 1)), Nginx, bareOptions(Nginx)), "evil")

	for _, opts := range []ExportOptions{{Pool: "u {", Key: "$k"}, {Key: `$k"; evil "`}, {Key: "$k\nevil"}, {Key: "constant"}, {Listen: "a:1", Key: "$k"}, {Protocol: RedisProtocol, Key: "$k"}} {
		_, err := Export(ringOf(t, nginx), Nginx, opts)
		assert.Error(t, err, opts)
	}
	for _, opts := range []ExportOptions{{Pool: "p\nq"}, {Listen: "a:1\n  redis: true"}, {Listen: "22121"}, {Key: "$k"}, {Protocol: "http"}} {
		opts.Protocol = cmp.Or(opts.Protocol, RedisProtocol)
		_, err := Export(ringOf(t, twemproxy), Twemproxy, opts)
		assert.Error(t, err, opts)
	}
}

func TestExportRefusesAMappingThatTheProgramWouldNotHave(t *testing.T) {
	fleet := mustImport(t, Nginx, upstreamWith("server a; server b;"))
	_, err := Export(ringOf(t, fleet), Twemproxy, bareOptions(Twemproxy))
	assert.ErrorContains(t, err, "its placement is nginx")

	fleet.Ranges = ringOf(t, fleet).Ranges()
	fleet.Nodes[1].Addr = "moved"
	_, err = Export(ringOf(t, fleet), Nginx, bareOptions(Nginx))
	assert.ErrorContains(t, err, "would go to")

	fleet.Settings.Hash = ring.XXH64
	_, err = Export(ringOf(t, fleet), Nginx, bareOptions(Nginx))
	assert.ErrorContains(t, err, "has hash xxh64")

	empty, err := ring.New("empty", "uid", fleet.Settings, time.Time{})
	require.NoError(t, err)
	_, err = Export(empty, Nginx, bareOptions(Nginx))
	assert.ErrorContains(t, err, "no members")
}

// epochBetween returns the epoch of a transition between two fleets.
func epochBetween(t *testing.T, from, to *Fleet, phase ring.Phase, nodes []ring.Node) *ring.Ring {
	t.Helper()
	old := ringOf(t, from)
	draft := old.Draft(time.Time{})
	draft.Phase = phase
	draft.Nodes = nodes
	for a, b := range ring.Zip(old.Ranges(), ringOf(t, to).Ranges()) {
		if !slices.Equal(a.Owners, b.Owners) {
			a.Moving = true
			a.Next = b.Owners
			draft.Ranges = append(draft.Ranges, a)
		}
	}
	r, err := old.Next(draft)
	require.NoError(t, err)
	return r
}

func TestExportSwitchesAtCutover(t *testing.T) {
	export := func(r *ring.Ring) string { return mustExport(t, r, Nginx, bareOptions(Nginx)) }
	old, replaced := mustImport(t, Nginx, upstreamWith("server a; server b;")), mustImport(t, Nginx, upstreamWith("server a; server c;"))
	b, c := old.Nodes[1], replaced.Nodes[1]
	b.State, c.State = ring.Leaving, ring.Joining
	for phase, want := range map[ring.Phase]*Fleet{ring.Announce: old, ring.Transfer: old, ring.Cutover: replaced} {
		assert.Equal(t, export(ringOf(t, want)), export(epochBetween(t, old, replaced, phase, []ring.Node{b, c})), phase)
	}

	heavier := mustImport(t, Nginx, upstreamWith("server a; server b weight=2;"))
	_, err := Export(epochBetween(t, old, heavier, ring.Transfer, heavier.Nodes), Nginx, bareOptions(Nginx))
	assert.ErrorIs(t, err, ErrMoving)
	assert.Contains(t, export(epochBetween(t, old, heavier, ring.Cutover, heavier.Nodes)), "weight=2")
}
