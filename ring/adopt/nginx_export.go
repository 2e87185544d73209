package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

var (
	nginxName = regexp.MustCompile(`^[\w.-]+$`)
	nginxWord = regexp.MustCompile(`^[\w$./:-]+$`)
)

func exportNginx(r *ring.Ring, nodes []ring.Node, opts ExportOptions, base *source) (d draft, err error) {
	if s := r.Settings(); s.Hash != ring.CRC32a || s.HashTag != "" {
		return d, fmt.Errorf("nginx hashes whole keys with %s, and this ring has hash %s and hash_tag %q", ring.CRC32a, s.Hash, s.HashTag)
	}
	if opts.Listen != "" || opts.Protocol != "" {
		return d, errors.New("--listen and --protocol are for twemproxy: leave them out")
	}
	block := nginxBlock{nodes: nodes, stream: placeOf(opts.Output).context == streamContext}
	if opts.Key != "" {
		block.key, err = quoteKey(opts.Key)
		if err != nil {
			return d, err
		}
	}
	if base == nil {
		return block.alone(cmp.Or(opts.Pool, r.Name()))
	}
	u, _, err := findUpstream(base, wanted{pool: opts.Pool, ring: r.Name()})
	if err != nil {
		return d, fileError(base.path, err)
	}
	return block.replace(u)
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
	stream    bool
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
		err := placement.CheckNginxAddr(n.Addr)
		if err == nil && b.stream {
			err = checkStreamAddr(n.Addr)
		}
		if err != nil {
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
	return "upstream " + b.name + " {" + inner + strings.Join(lines, inner) + "\n" + indent + "}", nil
}

// alone returns a file that has only the block.
func (b *nginxBlock) alone(pool string) (draft, error) {
	context, name := cutContext(pool)
	if !nginxName.MatchString(name) {
		return draft{}, fmt.Errorf("upstream name %.80q must be letters, digits, '.', '_' and '-'", name)
	}
	if b.key == "" {
		return draft{}, errors.New("a ring does not know what nginx hashes, and a wrong guess would move most keys: " +
			"give the config in use with --base FILE, or the expression of its hash line with --key, as in --key '$request_uri'")
	}
	b.name, b.settings = name, []string{"hash " + b.key + " consistent;"}
	b.stream = b.stream || context == streamContext
	if b.stream {
		pool = streamContext + "/" + name
	}
	block, err := b.render("")
	return draft{text: block + "\n", pool: pool, part: block}, err
}

// replace returns the file that holds u, with the block in its place and the rest as it was.
func (b *nginxBlock) replace(u upstream) (draft, error) {
	if err := b.inherit(u); err != nil {
		return draft{}, err
	}
	file := u.definition.file
	before, after := file.text[:u.definition.start], file.text[u.definition.end:]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	indent := strings.TrimSuffix(line, strings.TrimLeft(line, " \t"))
	block, err := b.render(indent)
	if err != nil {
		return draft{}, err
	}
	// A file that had to be decoded is worth writing: nginx refuses a byte order mark.
	layoutOnly := file.isSavedAsRead() && hasSameDirectives(block, u.definition)
	return draft{text: before + block + after, pool: u.fullName(), part: block, from: file, layoutOnly: layoutOnly}, nil
}

// hasSameDirectives reports whether an upstream block says word for word what the old one does.
func hasSameDirectives(block string, old directive) bool {
	parsed, err := parseNginx(&source{text: block})
	return err == nil && slices.EqualFunc(parsed[0].block, old.block, func(a, b directive) bool {
		return a.name == b.name && slices.Equal(a.args, b.args)
	})
}

// inherit takes from the base's upstream all that the ring does not know.
func (b *nginxBlock) inherit(u upstream) error {
	b.name, b.tuning = u.definition.args[0], map[string][]string{}
	b.stream = b.stream || u.context == streamContext
	for _, d := range u.body {
		if d.name != "server" {
			words := append([]string{d.name}, d.args...)
			if d.name == "hash" {
				words[1] = cmp.Or(b.key, words[1])
			}
			b.settings = append(b.settings, strings.Join(words, " ")+";")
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
