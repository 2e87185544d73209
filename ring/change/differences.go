package change

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ringward/ringward/ring"
)

// Differences returns an effect for each field in which a node has changed.
func Differences(before, after ring.Node) (list []Effect) {
	add := func(field, from, to, text string) {
		if from != to {
			list = append(list, Effect{Kind: Updates, Node: after.ID, Field: field, From: from, To: to, Text: text})
		}
	}
	addFromTo := func(field, from, to string) {
		add(field, from, to, fmt.Sprintf("%s %s -> %s", field, cmp.Or(from, "none"), cmp.Or(to, "none")))
	}
	addFromTo("addr", before.Addr, after.Addr)
	addFromTo("zone", before.Zone, after.Zone)
	addFromTo("weight", strconv.FormatFloat(before.Weight, 'f', -1, 64), strconv.FormatFloat(after.Weight, 'f', -1, 64))
	if !slices.Equal(before.Tokens, after.Tokens) {
		add("tokens", tokenList(before.Tokens), tokenList(after.Tokens), "other tokens")
	}
	add("up", strconv.FormatBool(before.Up), strconv.FormatBool(after.Up), "health "+health(before)+" -> "+health(after))
	return list
}

func health(n ring.Node) string {
	if n.Up {
		return "up"
	}
	return "down"
}

func tokenList(tokens []ring.Token) string {
	texts := make([]string, len(tokens))
	for i, token := range tokens {
		texts[i] = strconv.FormatUint(uint64(token), 10)
	}
	return strings.Join(texts, ",")
}
