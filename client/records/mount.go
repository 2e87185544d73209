package records

import "net/http"

// Gateway returns the handler of Config.Gateway, for a server of your own. It takes
// the rest of a path that starts with prefix for the key, so put no ServeMux before it:
// that would redirect a key such as "a//b".
func (c *Client) Gateway(prefix string) http.Handler {
	return withGateway(http.NotFoundHandler(), prefix, c)
}
