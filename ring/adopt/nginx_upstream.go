package adopt

import (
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
	// unreadable and unmatched are those of the includer, for this block alone.
	unreadable, unmatched []string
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
var balancers = []string{
	"hash", "ip_hash", "least_conn", "least_time", "random", "sticky", "fair", "consistent_hash",
	"balancer_by_lua_block", "balancer_by_lua_file",
}

// checkBalancer says why the upstream does not hash consistently.
func (u upstream) checkBalancer() error {
	found := filter(u.body, func(d directive) bool { return slices.Contains(balancers, d.name) })
	if len(found) == 0 {
		return fmt.Errorf(`upstream %.80q uses round robin, and only "hash KEY consistent" gives a key an owner`, u.name)
	}
	d := found[0]
	switch {
	case len(found) > 1:
		return found[1].locate(fmt.Errorf("upstream %.80q has both %s and %s: keep one", u.name, d.name, found[1].name))
	case d.name != "hash":
		return d.locate(fmt.Errorf(`upstream %.80q uses %s, and only "hash KEY consistent" can be reproduced`, u.name, d.name))
	case len(d.args) != 2 || unquote(d.args[1]) != "consistent":
		return d.locate(fmt.Errorf(`upstream %.80q uses hash without "consistent" after its key, which is no ring and cannot be reproduced`, u.name))
	}
	return nil
}

// mayHash reports whether the upstream hashes consistently, or may have its hash
// line in an include that was not found.
func (u upstream) mayHash() bool {
	return u.checkBalancer() == nil || len(u.unreadable) > 0 || len(u.unmatched) > 0
}

// neutralDirectives are the directives of an upstream that leave its mapping alone.
var neutralDirectives = []string{
	"zone", "keepalive", "keepalive_requests", "keepalive_time", "keepalive_timeout", "resolver", "resolver_timeout", "queue", "ntlm",
	"check", "check_http_send", "check_http_expect_alive", "check_keepalive_requests",
}

// check says why some of the upstream is unknown, or why no ring can reproduce it.
func (u upstream) check() error {
	if len(u.unreadable) > 0 {
		return fmt.Errorf("upstream %.80q includes %s, which could not be read", u.name, quoteNames(u.unreadable))
	}
	if len(u.unmatched) > 0 {
		return fmt.Errorf("upstream %.80q includes %s, which matches no file, so servers may be missing: "+
			"give nginx's main config, where relative paths start, or delete the include", u.name, quoteNames(u.unmatched))
	}
	if err := u.checkBalancer(); err != nil {
		return err
	}
	for _, d := range u.body {
		known := d.name == "server" || d.name == "hash" || slices.Contains(neutralDirectives, d.name)
		if !known || d.hasBlock {
			return d.locate(fmt.Errorf("upstream %.80q has the directive %.40q, which may move keys in a way that a ring cannot reproduce", u.name, d.name))
		}
		// Without its ";", "keepalive 8" would swallow the server on the next line.
		if d.name != "server" && slices.Contains(d.args, "server") {
			return d.locate(fmt.Errorf(`%s has no ";" after it`, d.name))
		}
	}
	return nil
}

// filter returns the items to keep, in a new slice.
func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
