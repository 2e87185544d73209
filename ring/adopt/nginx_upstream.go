package adopt

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// upstream is one upstream block, with its includes expanded.
type upstream struct {
	definition directive
	name       string
	// context is http or stream, or empty in a file that is not known to be in either.
	context string
	body    []directive
	// unread and empty are those of the includer, for this block alone.
	unread, empty []string
}

// fullName tells apart the upstreams of one name that http and stream may each have.
func (u upstream) fullName() string {
	if u.context == "" {
		return u.name
	}
	return u.context + "/" + u.name
}

// cutContext splits a pool such as "stream/app". A plain name has no context.
func cutContext(pool string) (context, name string) {
	context, name, found := strings.Cut(pool, "/")
	if found && (context == httpContext || context == streamContext) {
		return context, name
	}
	return "", pool
}

// balancers are the directives that choose how an upstream spreads requests.
var balancers = []string{"hash", "ip_hash", "least_conn", "least_time", "random", "sticky", "fair", "consistent_hash", "balancer_by_lua_block", "balancer_by_lua_file"}

// checkBalancer says why the upstream does not hash consistently.
func (u upstream) checkBalancer() error {
	found := slices.DeleteFunc(slices.Clone(u.body), func(d directive) bool { return !slices.Contains(balancers, d.name) })
	if len(found) == 0 {
		return fmt.Errorf(`upstream %.80q uses round robin, and only "hash KEY consistent" gives a key an owner`, u.name)
	}
	d := found[0]
	switch {
	case len(found) > 1:
		return found[1].fail(fmt.Errorf("upstream %.80q has both %s and %s: keep one", u.name, d.name, found[1].name))
	case d.name != "hash":
		return d.fail(fmt.Errorf(`upstream %.80q uses %s, and only "hash KEY consistent" can be reproduced`, u.name, d.name))
	case len(d.args) != 2 || unquote(d.args[1]) != "consistent":
		return d.fail(fmt.Errorf(`upstream %.80q uses hash without "consistent" after its key, which is no ring and cannot be reproduced`, u.name))
	}
	return nil
}

// mayHash is also true if the hash line may be in an include that was not found.
func (u upstream) mayHash() bool {
	return u.checkBalancer() == nil || len(u.unread) > 0 || len(u.empty) > 0
}

// harmless are the directives of an upstream that leave its mapping alone.
var harmless = []string{
	"zone", "keepalive", "keepalive_requests", "keepalive_time", "keepalive_timeout", "resolver", "resolver_timeout", "queue", "ntlm",
	"check", "check_http_send", "check_http_expect_alive", "check_keepalive_requests",
}

// check says why some of the upstream is unknown, or why no ring can reproduce it.
func (u upstream) check() error {
	if len(u.unread) > 0 {
		return fmt.Errorf("upstream %.80q includes %s, which could not be read", u.name, list(u.unread))
	}
	if len(u.empty) > 0 {
		return fmt.Errorf("upstream %.80q includes %s, which matches no file, so servers may be missing: "+
			"give nginx's main config, where relative paths start, or delete the include", u.name, list(u.empty))
	}
	if err := u.checkBalancer(); err != nil {
		return err
	}
	for _, d := range u.body {
		known := d.name == "server" || d.name == "hash" || slices.Contains(harmless, d.name)
		if !known || d.hasBlock {
			return d.fail(fmt.Errorf("upstream %.80q has the directive %.40q, which may move keys in a way that a ring cannot reproduce", u.name, d.name))
		}
		if d.name != "server" && slices.Contains(d.args, "server") {
			return d.fail(fmt.Errorf(`%s has no ";" after it`, d.name))
		}
	}
	return nil
}

// findUpstream returns the upstream that is meant, which has passed its check,
// and the includes around it that could not be read.
func findUpstream(src *source, want wanted) (u upstream, unread []string, err error) {
	at := placeOf(src.path)
	in := includer{prefix: at.prefix}
	all, err := in.upstreamsOf(src, at.context)
	if err != nil {
		return u, nil, err
	}
	u, err = chooseUpstream(all, want)
	if err != nil && len(in.unread) > 0 {
		return u, nil, fmt.Errorf("%w; these includes could not be read: %s", err, list(in.unread))
	}
	if err != nil {
		return u, nil, err
	}
	return u, in.unread, u.check()
}

func chooseUpstream(all []upstream, want wanted) (upstream, error) {
	context, name := cutContext(want.pool)
	if context != "" {
		all = slices.DeleteFunc(all, func(u upstream) bool { return u.context != "" && u.context != context })
		want.pool = name
	}
	// The names that --pool takes: a plain one means http's, where both have it.
	outsideStream := map[string]bool{}
	for _, u := range all {
		outsideStream[u.name] = outsideStream[u.name] || u.context != streamContext
	}
	poolsOf := func(upstreams []upstream) (pools []string) {
		for _, u := range upstreams {
			if u.context == streamContext && outsideStream[u.name] {
				pools = append(pools, u.fullName())
			} else {
				pools = append(pools, u.name)
			}
		}
		return pools
	}
	if want.pool == "" {
		hashed := slices.DeleteFunc(slices.Clone(all), func(u upstream) bool { return !u.mayHash() })
		if len(hashed) == 0 && len(all) > 1 {
			return upstream{}, fmt.Errorf(`none of the upstreams %s has "hash KEY consistent"`, list(poolsOf(all)))
		}
		if len(hashed) > 0 {
			all = hashed
		}
		namesakes := slices.DeleteFunc(slices.Clone(all), func(u upstream) bool { return u.name != want.ring })
		if want.ring != "" && len(namesakes) > 0 {
			all, want.ring = namesakes, ""
		}
	}
	i, err := want.choose("upstream", poolsOf(all))
	if err != nil {
		return upstream{}, err
	}
	u := all[i]
	if u.context == "" {
		u.context = context
	}
	return u, nil
}

// upstreamsOf lists the upstreams of a file that stands in the given context.
func (in *includer) upstreamsOf(file *source, context string) ([]upstream, error) {
	top, err := parseNginx(file)
	if err != nil {
		return nil, err
	}
	in.bytes, in.open = len(file.text), []*source{file}
	return in.upstreams(top, context)
}

// upstreams looks in a block, and from the top level into http and stream.
func (in *includer) upstreams(block []directive, context string) (all []upstream, err error) {
	directives, err := in.expand(block, context)
	if err != nil {
		return nil, err
	}
	for _, d := range directives {
		switch {
		case d.name == "upstream" && d.hasBlock:
			u, err := in.upstream(d, context)
			if err != nil {
				return nil, err
			}
			all = append(all, u)
		case context == "" && (d.name == httpContext || d.name == streamContext):
			inner, err := in.upstreams(d.block, d.name)
			if err != nil {
				return nil, err
			}
			all = append(all, inner...)
		}
	}
	return all, nil
}

func (in *includer) upstream(d directive, context string) (u upstream, err error) {
	if len(d.args) != 1 {
		return u, d.fail(errors.New("an upstream needs one name"))
	}
	u = upstream{definition: d, name: unquote(d.args[0]), context: context}
	unread, empty := len(in.unread), len(in.empty)
	u.body, err = in.expand(d.block, context)
	u.unread, u.empty = in.unread[unread:], in.empty[empty:]
	return u, err
}
