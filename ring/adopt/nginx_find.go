package adopt

import (
	"errors"
	"fmt"
)

// findUpstream returns the upstream that is meant, which has passed its check,
// and the includes around it that could not be read.
func findUpstream(src *source, choice poolChoice) (u upstream, unreadable []string, err error) {
	included := inclusionOf(src.path)
	in := includer{prefix: included.prefix}
	all, err := in.upstreamsInFile(src, included.context)
	if err != nil {
		return upstream{}, nil, err
	}
	u, err = chooseUpstream(all, choice)
	if err != nil && len(in.unreadable) > 0 {
		return upstream{}, nil, fmt.Errorf("%w; these includes could not be read: %s", err, quoteNames(in.unreadable))
	}
	if err != nil {
		return upstream{}, nil, err
	}
	return u, in.unreadable, u.check()
}

func chooseUpstream(all []upstream, choice poolChoice) (upstream, error) {
	context, name := cutContext(choice.pool)
	if context != "" {
		all = filter(all, func(u upstream) bool { return u.context == "" || u.context == context })
		choice.pool = name
	}
	candidates := all
	if choice.pool == "" {
		// Without --pool, an upstream that does not hash cannot be meant. If it is
		// the only one, it is chosen all the same, so that the error says what is wrong with it.
		hashing := filter(all, upstream.mayHash)
		if len(hashing) > 0 {
			candidates = hashing
		} else if len(all) > 1 {
			return upstream{}, fmt.Errorf(`none of the upstreams %s has "hash KEY consistent"`, quoteNames(poolNames(all, all)))
		}
		// If both http and stream have one that is named like the ring, the user must choose.
		namedLikeRing := filter(candidates, func(u upstream) bool { return u.name == choice.ring })
		if choice.ring != "" && len(namedLikeRing) > 0 {
			candidates = namedLikeRing
			choice.ring = ""
		}
	}
	i, err := choice.indexIn("upstream", poolNames(candidates, all))
	if err != nil {
		return upstream{}, err
	}
	u := candidates[i]
	if u.context == "" {
		u.context = context
	}
	return u, nil
}

// poolNames returns what --pool calls each candidate. That is its plain name, or
// "stream/NAME" if the name is also taken outside stream, by any of all.
func poolNames(candidates, all []upstream) []string {
	takenOutsideStream := map[string]bool{}
	for _, u := range all {
		if u.context != streamContext {
			takenOutsideStream[u.name] = true
		}
	}
	var names []string
	for _, u := range candidates {
		if u.context == streamContext && takenOutsideStream[u.name] {
			names = append(names, u.fullName())
		} else {
			names = append(names, u.name)
		}
	}
	return names
}

// upstreamsInFile lists the upstreams of a file that stands in the given context.
func (in *includer) upstreamsInFile(file *source, context string) ([]upstream, error) {
	top, err := parseNginx(file)
	if err != nil {
		return nil, err
	}
	in.totalBytes = len(file.text)
	in.open = []*source{file}
	return in.upstreamsInBlock(top, context)
}

// upstreamsInBlock looks in a block, and from the top level also into http and stream.
func (in *includer) upstreamsInBlock(block []directive, context string) ([]upstream, error) {
	directives, err := in.expand(block, context)
	if err != nil {
		return nil, err
	}
	var all []upstream
	for _, d := range directives {
		switch {
		case d.name == "upstream" && d.hasBlock:
			u, err := in.readUpstream(d, context)
			if err != nil {
				return nil, err
			}
			all = append(all, u)
		case context == "" && (d.name == httpContext || d.name == streamContext):
			inner, err := in.upstreamsInBlock(d.block, d.name)
			if err != nil {
				return nil, err
			}
			all = append(all, inner...)
		}
	}
	return all, nil
}

func (in *includer) readUpstream(d directive, context string) (upstream, error) {
	if len(d.args) != 1 {
		return upstream{}, d.locate(errors.New("an upstream needs one name"))
	}
	unreadableBefore, unmatchedBefore := len(in.unreadable), len(in.unmatched)
	body, err := in.expand(d.block, context)
	if err != nil {
		return upstream{}, err
	}
	return upstream{
		definition: d,
		name:       unquote(d.args[0]),
		context:    context,
		body:       body,
		unreadable: in.unreadable[unreadableBefore:],
		unmatched:  in.unmatched[unmatchedBefore:],
	}, nil
}
