package change

import (
	"fmt"
	"strings"
)

// Some lists the first few ids and counts the rest, such as "a, b, c and 7 more".
func Some(ids []string) string {
	const shown = 4
	if len(ids) <= shown {
		return strings.Join(ids, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(ids[:shown-1], ", "), len(ids)-shown+1)
}

var (
	singular = strings.NewReplacer("{is}", "is", "{was}", "was", "{has}", "has", "{does}", "does", "{s}", "s",
		"{it}", "it", "{It}", "It", "{them}", "it", "{its}", "its", "{lease}", "lease", "{file}", "file", "{a member}", "a member")
	plural = strings.NewReplacer("{is}", "are", "{was}", "were", "{has}", "have", "{does}", "do", "{s}", "",
		"{it}", "they", "{It}", "They", "{them}", "them", "{its}", "their", "{lease}", "leases", "{file}", "files", "{a member}", "members")
)

// Inflect makes the words in braces, such as {is} and {its}, agree with the number of nodes.
func Inflect(ids []string, text string) string {
	if len(ids) == 1 {
		return singular.Replace(text)
	}
	return plural.Replace(text)
}

// AboutNodes names some nodes and inflects the rest, so that "{is} down" gives "nodes a, b are down".
func AboutNodes(ids []string, rest string) string {
	noun := "nodes "
	if len(ids) == 1 {
		noun = "node "
	}
	return noun + Some(ids) + " " + Inflect(ids, rest)
}
