package requestkey

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOf(t *testing.T) {
	const missing, refused = "(missing)", "(refused)"
	for _, c := range []struct{ spec, target, headers, want string }{
		{"url", "http://Site.test/a%2Fb?x=1", "", "site.test/a%2Fb?x=1"},
		{"path:2", "/users/42/cart", "", "42"},
		{"PATH:2", "/users/a%2Fb%20c+d", "", "a/b c+d"},
		{"path:2", "/users/42//x/", "", "42"},
		{"path:2", "/users", "", missing},
		{"path:2", "/users/", "", missing},
		{"path:2", "/", "", missing},
		{"path:2", "//users/42", "", refused},
		{"path:2", "/users//42", "", refused},
		{"path:2", "/users/1/../2", "", refused},
		{"path:2", "/users/1/%2e%2E/2", "", refused},
		{"header:x-user", "/", "X-User: ann", "ann"},
		{"header:x-user", "/", "X-User: ann\nX-User: ann", "ann"},
		{"header:x-user", "/", "X-User: ann\nX-User: bob", refused},
		{"header:x-user", "/", "X-User: ", missing},
		{"header:host", "http://Site.test/", "", "site.test"},
		{"cookie:id", "/", "Cookie: other=1; id=7; id=8", "7"},
		{"cookie:id", "/", "Cookie: ID=7", missing},
		{"query:k", "/?other=%zz;&k=a+b%26c", "", "a b&c"},
		{"query:k", "/?k=1&%6b=2", "", refused},
		{"query:k", "/?k=%zz", "", refused},
		{"query:k", "/?kk=1&k=", "", missing},
	} {
		spec, err := Parse(c.spec)
		require.NoError(t, err)
		r := httptest.NewRequest(http.MethodGet, c.target, nil)
		for line := range strings.Lines(c.headers) {
			name, value, _ := strings.Cut(line, ":")
			r.Header.Add(name, strings.TrimSpace(value))
		}
		key, err := spec.Of(r)
		switch c.want {
		case missing:
			assert.ErrorIs(t, err, ErrMissing, c)
		case refused:
			assert.Error(t, err, c)
			assert.NotErrorIs(t, err, ErrMissing, c)
		default:
			assert.NoError(t, err, c)
			assert.Equal(t, c.want, key, c)
		}
	}
}

func TestParseRefusesWhatNamesNoPlace(t *testing.T) {
	for _, text := range []string{"", "path", "path:0", "path:x", "header:", "header:a b", "cookie:a=b", "query:", "url:1", "$arg_id"} {
		_, err := Parse(text)
		assert.Error(t, err, text)
	}
}
