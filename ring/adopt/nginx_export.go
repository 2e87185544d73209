package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tufanbarisyildirim/gonginx/config"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

// DefaultKey is what an exported upstream hashes when it has no base and no key.
const DefaultKey = "$request_uri"

var (
	nginxName = regexp.MustCompile(`^[\w.-]+$`)
	nginxWord = regexp.MustCompile(`^[\w$./:-]+$`)
)

func exportNginx(r *ring.Ring, nodes []ring.Node, opts ExportOptions, base *source) (text, pool string, err error) {
	if s := r.Settings(); s.Hash != ring.CRC32a || s.HashTag != "" {
		return "", "", fmt.Errorf("nginx hashes whole keys with %s, and this ring has hash %s and hash_tag %q", ring.CRC32a, s.Hash, s.HashTag)
	}
	if opts.Listen != "" {
		return "", "", errors.New("an nginx upstream listens nowhere: leave out --listen")
	}
	block := nginxBlock{nodes: nodes}
	if opts.Key != "" {
		if block.key, err = quoteKey(opts.Key); err != nil {
			return "", "", err
		}
	}
	if base != nil {
		return block.into(*base, opts.Pool)
	}
	pool = cmp.Or(opts.Pool, r.Name())
	if !nginxName.MatchString(pool) {
		return "", "", fmt.Errorf("upstream name %.80q must be letters, digits, '.', '_' and '-'", pool)
	}
	block.name, block.settings = pool, []string{"hash " + block.key + " consistent;"}
	if block.key == "" {
		block.settings[0] = "hash " + DefaultKey + " consistent; # a default: if the fleet is sharded by another key, export with --key or --base"
	}
	text, err = block.render("")
	return text, pool, err
}

func quoteKey(key string) (string, error) {
	if err := ring.CheckText("key", key, 1024); err != nil {
		return "", err
	}
	switch {
	case !strings.Contains(key, "$"):
		return "", fmt.Errorf("key %q has no variable, so one server would get every request: quote it for the shell, as in '$arg_id'", key)
	case strings.ContainsAny(key, `"\;`):
		return "", fmt.Errorf("key %q must have no double quote, backslash or semicolon", key)
	case nginxWord.MatchString(key):
		return key, nil
	}
	return `"` + key + `"`, nil
}

// nginxBlock is an upstream to be written.
type nginxBlock struct {
	name, key string
	// settings are the lines other than servers, in order: keepalive only
	// works after hash.
	settings []string
	nodes    []ring.Node
	tuning   map[string][]string
	// usual is the tuning that all of the base's servers share, for new ones.
	usual []string
}

func (b *nginxBlock) render(indent string) (string, error) {
	lines := slices.Clone(b.settings)
	// Without their lines, nginx has no run of down points to give up on.
	scatters := placement.NginxScatters(b.nodes)
	for _, n := range b.nodes {
		if err := checkNginxAddr(n.Addr); err != nil {
			return "", fmt.Errorf("node %q: %w", n.ID, err)
		}
		words := []string{"server", n.Addr}
		if n.Weight != 1 {
			words = append(words, fmt.Sprintf("weight=%.0f", n.Weight))
		}
		tuning, known := b.tuning[n.Addr]
		if !known {
			tuning = b.usual
		}
		words = append(words, tuning...)
		if !n.Up {
			words = append(words, "down")
		}
		line := strings.Join(words, " ") + ";"
		if !n.Up && scatters {
			line = "# " + line
		}
		if n.ID != n.Addr && nginxWord.MatchString(n.ID) {
			line += " # " + n.ID
		}
		lines = append(lines, line)
	}
	inner := "\n" + indent + "    "
	return indent + "upstream " + b.name + " {" + inner + strings.Join(lines, inner) + "\n" + indent + "}\n", nil
}

// into returns the base with its upstream replaced, and the rest as it was.
func (b *nginxBlock) into(base source, pool string) (text, chosen string, err error) {
	u, _, err := findUpstream(base, pool)
	if err != nil {
		return "", "", fileError(base.path, err)
	}
	if u.path != base.path {
		return "", "", fmt.Errorf("upstream %.80q is in %.200q: give that file as --base", u.name, u.path)
	}
	if err := b.inherit(u); err != nil {
		return "", "", err
	}
	// The parser tells only the line on which a block ends.
	lines := strings.SplitAfter(base.text, "\n")
	end, start := min(u.GetLine(), len(lines)), -1
	for i, line := range lines[:end] {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] == "upstream" {
			start = i
		}
	}
	if start < 0 || !isOnlyUpstream(strings.Join(lines[start:end], ""), u.name) {
		return "", "", u.fail(fmt.Errorf("upstream %.80q shares its first or last line with something else: give it lines of its own", u.name))
	}
	indent, _, _ := strings.Cut(lines[start], "upstream")
	text, err = b.render(indent)
	return strings.Join(lines[:start], "") + text + strings.Join(lines[end:], ""), pool, err
}

func isOnlyUpstream(text, name string) bool {
	all, err := parseNginx(text)
	if err != nil || len(all) != 1 {
		return false
	}
	u, ok := all[0].(*config.Upstream)
	return ok && unquote(u.UpstreamName) == name
}

// inherit takes from the base's upstream all that the ring does not know.
func (b *nginxBlock) inherit(u upstream) error {
	b.name, b.tuning = u.words()[0], map[string][]string{}
	for _, d := range u.body {
		if !isServer(d) {
			words := d.words()
			if d.GetName() == "hash" {
				words[0] = cmp.Or(b.key, words[0])
			}
			b.settings = append(b.settings, strings.Join(append([]string{d.GetName()}, words...), " ")+";")
			continue
		}
		s, err := parseServer(d)
		if err != nil {
			return d.fail(err)
		}
		if len(b.tuning) == 0 {
			b.usual = s.tuning
		} else if !slices.Equal(b.usual, s.tuning) {
			b.usual = nil
		}
		b.tuning[s.addr] = s.tuning
	}
	return nil
}
