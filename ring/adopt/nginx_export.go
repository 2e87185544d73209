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
	// nginxPlainWord matches text that needs no quotes.
	nginxPlainWord = regexp.MustCompile(`^[\w$./:-]+$`)
)

func draftNginx(r *ring.Ring, nodes []ring.Node, opts ExportOptions, base *source) (draft, error) {
	settings := r.Settings()
	if settings.Hash != ring.CRC32a || settings.HashTag != "" {
		return draft{}, fmt.Errorf("nginx hashes whole keys with %s, and this ring has hash %s and hash_tag %q", ring.CRC32a, settings.Hash, settings.HashTag)
	}
	if opts.Listen != "" || opts.Protocol != "" {
		return draft{}, errors.New("--listen and --protocol are for twemproxy: leave them out")
	}
	block := nginxBlock{nodes: nodes, inStream: inclusionOf(opts.Output).context == streamContext}
	if opts.Key != "" {
		key, err := quoteKey(opts.Key)
		if err != nil {
			return draft{}, err
		}
		block.key = key
	}
	if base == nil {
		return block.draftBare(cmp.Or(opts.Pool, r.Name()))
	}
	u, _, err := findUpstream(base, poolChoice{pool: opts.Pool, ring: r.Name()})
	if err != nil {
		return draft{}, fileError(base.path, err)
	}
	return block.draftInPlaceOf(u)
}

// quoteKey writes the expression to hash as one word of a config.
func quoteKey(key string) (string, error) {
	if err := ring.CheckText("key", key, 1024); err != nil {
		return "", err
	}
	switch {
	case !strings.Contains(key, "$"):
		return "", fmt.Errorf("key %q has no variable, so one server would get every request: quote it for the shell, as in '$arg_id'", key)
	case strings.ContainsAny(key, `"\;`):
		return "", fmt.Errorf("key %q must have no double quote, backslash or semicolon", key)
	case nginxPlainWord.MatchString(key):
		return key, nil
	}
	return `"` + key + `"`, nil
}

// nginxBlock is an upstream to be written.
type nginxBlock struct {
	name string
	// key is the expression to hash, if the user gave one.
	key      string
	inStream bool
	// settings are the lines other than servers. Their order is kept, since
	// keepalive works only after hash.
	settings []string
	nodes    []ring.Node
	// paramsOf holds the parameters, such as max_fails=2, of each address in the base.
	paramsOf map[string][]string
	// sharedParams are for a new server. They are set if all of the base's servers have the same.
	sharedParams []string
}

// render writes the block for a place where the word "upstream" has that indent.
func (b *nginxBlock) render(indent string) (string, error) {
	lines := slices.Clone(b.settings)
	// After 21 down points in a row, nginx gives up and uses round robin. A server
	// that is commented out has no points, and its keys go to the same next owner.
	commentOutDown := placement.NginxScatters(b.nodes)
	for _, n := range b.nodes {
		line, err := b.serverLine(n)
		if err != nil {
			return "", fmt.Errorf("node %q: %w", n.ID, err)
		}
		if commentOutDown && !n.Up {
			line = "# " + line
		}
		lines = append(lines, line)
	}
	newLine := "\n" + indent + "    "
	return "upstream " + b.name + " {" + newLine + strings.Join(lines, newLine) + "\n" + indent + "}", nil
}

func (b *nginxBlock) serverLine(n ring.Node) (string, error) {
	if err := placement.CheckNginxAddr(n.Addr); err != nil {
		return "", err
	}
	if b.inStream {
		if err := checkStreamAddr(n.Addr); err != nil {
			return "", err
		}
	}
	words := []string{"server", n.Addr}
	if n.Weight != 1 {
		words = append(words, fmt.Sprintf("weight=%.0f", n.Weight))
	}
	params, inBase := b.paramsOf[n.Addr]
	if !inBase {
		params = b.sharedParams
	}
	words = append(words, params...)
	if !n.Up {
		words = append(words, "down")
	}
	line := strings.Join(words, " ") + ";"
	if n.ID != n.Addr && nginxPlainWord.MatchString(n.ID) {
		line += " # " + n.ID
	}
	return line, nil
}

// draftBare returns a file that has only the block.
func (b *nginxBlock) draftBare(pool string) (draft, error) {
	context, name := cutContext(pool)
	if !nginxName.MatchString(name) {
		return draft{}, fmt.Errorf("upstream name %.80q must be letters, digits, '.', '_' and '-'", name)
	}
	if b.key == "" {
		return draft{}, errors.New("a ring does not know what nginx hashes, and a wrong guess would move most keys: " +
			"give the config in use with --base FILE, or the expression of its hash line with --key, as in --key '$request_uri'")
	}
	b.name = name
	b.settings = []string{"hash " + b.key + " consistent;"}
	b.inStream = b.inStream || context == streamContext
	if b.inStream {
		pool = streamContext + "/" + name
	}
	block, err := b.render("")
	return draft{text: block + "\n", pool: pool, mappingText: block}, err
}

// draftInPlaceOf returns the file that holds u, with the block in its place and the rest as it was.
func (b *nginxBlock) draftInPlaceOf(u upstream) (draft, error) {
	if err := b.inherit(u); err != nil {
		return draft{}, err
	}
	file := u.definition.file
	before, after := file.text[:u.definition.start], file.text[u.definition.end:]
	lineStart := before[strings.LastIndexByte(before, '\n')+1:]
	indent := strings.TrimSuffix(lineStart, strings.TrimLeft(lineStart, " \t"))
	block, err := b.render(indent)
	if err != nil {
		return draft{}, err
	}
	// A file that had to be decoded is worth writing: nginx refuses a byte order mark.
	layoutOnly := file.isSavedAsRead() && hasSameDirectives(block, u.definition)
	return draft{text: before + block + after, pool: u.fullName(), mappingText: block, from: file, layoutOnly: layoutOnly}, nil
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
	b.name = u.definition.args[0]
	b.paramsOf = map[string][]string{}
	b.inStream = b.inStream || u.context == streamContext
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
			return d.locate(err)
		}
		if len(b.paramsOf) == 0 {
			b.sharedParams = s.params
		} else if !slices.Equal(b.sharedParams, s.params) {
			b.sharedParams = nil
		}
		b.paramsOf[s.addr] = s.params
	}
	return nil
}
