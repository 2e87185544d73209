package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tufanbarisyildirim/gonginx/config"
)

// upstream is one upstream block, with its includes expanded.
type upstream struct {
	directive
	name   string
	stream bool
	body   []directive
	// unread and empty are those of the includer, for this block alone.
	unread, empty []string
}

// pool is what --pool calls it: http and stream may each have one of a name.
func (u upstream) pool(all map[string]bool) string {
	if u.stream && all[u.name] {
		return "stream/" + u.name
	}
	return u.name
}

// balancers are the directives that choose how an upstream spreads requests.
var balancers = []string{"hash", "ip_hash", "least_conn", "least_time", "random", "sticky", "fair", "consistent_hash", "balancer_by_lua_block", "balancer_by_lua_file"}

// checkBalancer says why the upstream does not hash consistently.
func (u upstream) checkBalancer() error {
	found := slices.DeleteFunc(slices.Clone(u.body), func(d directive) bool { return !slices.Contains(balancers, d.GetName()) })
	if len(found) == 0 {
		return fmt.Errorf(`upstream %.80q uses round robin, and only "hash KEY consistent" gives a key an owner`, u.name)
	}
	switch d, words := found[0], found[0].words(); {
	case len(found) > 1:
		return found[1].fail(fmt.Errorf("upstream %.80q has both %s and %s: keep one", u.name, d.GetName(), found[1].GetName()))
	case d.GetName() != "hash":
		return d.fail(fmt.Errorf(`upstream %.80q uses %s, and only "hash KEY consistent" can be reproduced`, u.name, d.GetName()))
	case len(words) != 2 || unquote(words[1]) != "consistent":
		return d.fail(fmt.Errorf(`upstream %.80q uses hash without "consistent" after its key, which is no ring and cannot be reproduced`, u.name))
	}
	return nil
}

// findUpstream returns the upstream that is meant, which hashes consistently,
// and the includes around it that could not be read.
func findUpstream(src source, pool string) (u upstream, unread []string, err error) {
	top, err := parseNginx(src.text)
	if err != nil {
		return u, nil, err
	}
	in := includer{root: src.path, bytes: len(src.text), open: []string{src.path}}
	all, err := in.upstreams(top, src.path, "")
	if err != nil {
		return u, nil, err
	}
	inHTTP := map[string]bool{}
	for _, u := range all {
		inHTTP[u.name] = inHTTP[u.name] || !u.stream
	}
	// One with an unread include may have its hash line there.
	hashed := slices.DeleteFunc(slices.Clone(all), func(u upstream) bool { return u.checkBalancer() != nil && len(u.unread) == 0 })
	if pool == "" && len(hashed) > 0 {
		all = hashed
	}
	names := make([]string, len(all))
	for i, u := range all {
		names[i] = u.pool(inHTTP)
	}
	if pool == "" && len(hashed) == 0 && len(all) > 1 {
		return u, nil, fmt.Errorf(`none of the upstreams %s has "hash KEY consistent"`, list(names))
	}
	i, err := choose("upstream", names, pool)
	switch {
	case err != nil && len(in.unread) > 0:
		return u, nil, fmt.Errorf("%w; these includes could not be read: %s", err, list(in.unread))
	case err != nil:
		return u, nil, err
	case len(all[i].unread) > 0:
		return u, nil, fmt.Errorf("upstream %.80q includes %s, which could not be read", all[i].name, list(all[i].unread))
	}
	return all[i], in.unread, all[i].checkBalancer()
}

// upstreams looks at the top of a file, and in its http and stream blocks.
func (in *includer) upstreams(block []config.IDirective, path, context string) (all []upstream, err error) {
	directives, err := in.expand(block, path)
	if err != nil {
		return nil, err
	}
	for _, d := range directives {
		switch name := d.GetName(); {
		case d.GetBlock() == nil:
		case name == "upstream":
			u := upstream{directive: d, name: unquote(d.words()[0]), stream: context == "stream"}
			unread, empty := len(in.unread), len(in.empty)
			if u.body, err = in.expand(d.GetBlock().GetDirectives(), d.path); err != nil {
				return nil, err
			}
			u.unread, u.empty = in.unread[unread:], in.empty[empty:]
			all = append(all, u)
		case context == "" && (name == "http" || name == "stream"):
			inner, err := in.upstreams(d.GetBlock().GetDirectives(), d.path, name)
			if err != nil {
				return nil, err
			}
			all = append(all, inner...)
		}
	}
	return all, nil
}

// server is a server line.
type server struct {
	addr   string
	weight float64
	down   bool
	// tuning are the parameters that leave the mapping alone, as written.
	tuning []string
}

func parseServer(d directive) (s server, err error) {
	words := d.words()
	s = server{addr: unquote(words[0]), weight: 1}
	if err := checkNginxAddr(s.addr); err != nil {
		return s, err
	}
	for _, word := range words[1:] {
		switch name, value, _ := strings.Cut(unquote(word), "="); {
		case name == "weight":
			if s.weight, err = parseWeight(value); err != nil {
				return s, err
			}
		case unquote(word) == "down":
			s.down = true
		case name == "max_fails" || name == "fail_timeout" || name == "max_conns":
			s.tuning = append(s.tuning, word)
		case name == "server":
			return s, fmt.Errorf(`server %q has no ";" after it`, s.addr)
		default:
			return s, fmt.Errorf("server %q has the parameter %.40q, which a ring cannot reproduce", s.addr, unquote(word))
		}
	}
	return s, nil
}
